#include <ramet/io/checksum.h>
#include <ramet/io/files.h>
#include <ramet/io/folder_lock.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

using testing::TempFolder;

TEST(ReadFile, NamesWhatCannotBeRead) {
  const TempFolder folder;
  EXPECT_EQ(read_file(folder.write("empty", "")), "");
  EXPECT_INPUT_ERROR(read_file(folder / "absent"), (folder / "absent").string(), "No such file");
  EXPECT_INPUT_ERROR(read_file(folder.path()), folder.path().string(), "a folder");
}

TEST(ReadFile, ReadsAPipeToItsEnd) {
  const TempFolder folder;
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::string text(200'000, 'x');
  const std::jthread writer([&] { folder.write("pipe", text); });
  EXPECT_EQ(read_file(folder / "pipe"), text);
}

// The expected values are from xxhsum -H3.
TEST(Checksum, IsXxh3InOnePieceOrMany) {
  EXPECT_EQ(checksum(""), "2d06800538d394c2");
  EXPECT_EQ(checksum("abc"), "78af5f94892f3950");
  Checksum pieces;
  for (int i = 0; i < 100; ++i) pieces.update(std::string(100, 'x'));
  EXPECT_EQ(pieces.str(), "cb763e2ccd065fab");
  const TempFolder folder;
  EXPECT_EQ(file_checksum(folder.write("file", std::string(10'000, 'x'))), pieces.str());
}

TEST(FolderLock, RefusesASecondHolderUntilReleased) {
  const TempFolder folder;
  const std::filesystem::path run = folder / "runs/one";
  {
    const FolderLock lock(run);
    EXPECT_INPUT_ERROR(FolderLock{run}, run.string(), "in use by process " + std::to_string(::getpid()));
    EXPECT_INPUT_ERROR(FolderLock{run}, "in use");
  }
  EXPECT_TRUE(std::filesystem::is_empty(run));
  EXPECT_NO_THROW(FolderLock{run});
}

TEST(FolderLock, KnowsThatItsFolderWasDeletedAndLeavesTheNextHolderAlone) {
  const TempFolder folder;
  auto first = std::make_unique<FolderLock>(folder / "run");
  EXPECT_TRUE(first->is_held());
  std::filesystem::remove_all(folder / "run");
  const FolderLock second(folder / "run");
  EXPECT_FALSE(first->is_held());
  first.reset();
  EXPECT_TRUE(second.is_held());
}

TEST(FolderLock, DiesWithItsProcess) {
  const TempFolder folder;
  const pid_t child = ::fork();
  if (child == 0) {
    const FolderLock lock(folder.path());
    ::raise(SIGKILL);
  }
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
  EXPECT_TRUE(std::filesystem::exists(folder / ".lock"));
  EXPECT_NO_THROW(FolderLock{folder.path()});
}

}  // namespace
}  // namespace ramet::io
