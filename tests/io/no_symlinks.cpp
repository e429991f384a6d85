// With LD_PRELOAD, this makes every file system refuse symbolic links, as FAT does.

#include <cerrno>

extern "C" [[gnu::visibility("default")]] int symlink(const char* /*target*/, const char* /*link*/) {
  errno = EPERM;
  return -1;
}
