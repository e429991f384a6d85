#include <fcntl.h>
#include <gmock/gmock.h>
#include <ramet/io/atomic.h>
#include <ramet/io/files.h>
#include <ramet/io/files/unfinished.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "disk_faults.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

namespace fs = std::filesystem;
using testing::DiskFaults;
using ::testing::ElementsAre;

class Atomic : public ::testing::Test {
 protected:
  void write_folder(std::string_view name, std::string_view file, std::string_view contents) const {
    AtomicFolder fresh(folder / name);
    write_file(fresh.staging() / file, contents);
    fresh.commit();
  }

  testing::TempFolder folder;
};

TEST_F(Atomic, FileKeepsItsOldContentUntilCommit) {
  const fs::path path = folder.write("a", "old");
  AtomicFile file(path);
  file.write("ne");
  file.write("w");
  EXPECT_EQ(read_file(path), "old");
  file.commit();
  EXPECT_EQ(read_file(path), "new");
  EXPECT_THAT(folder.names(), ElementsAre("a"));
  EXPECT_ERROR(file.write("more"), "after a commit");
}

TEST_F(Atomic, WhatIsNotCommittedLeavesNoTrace) {
  AtomicFile(folder / "file").write("text");
  write_file(AtomicFolder(folder / "folder").staging() / "file", "text");
  EXPECT_THAT(folder.names(), ElementsAre());
}

TEST_F(Atomic, CreatesParentsAndTakesTheLongestName) {
  const fs::path path = folder / "a/b" / std::string(255, 'c');
  write_file(path, "text");
  EXPECT_EQ(read_file(path), "text");
}

TEST_F(Atomic, ContentReachesTheDiskBeforeItsNameDoes) {
  DiskFaults disk;
  write_file(folder / "file", "text");
  EXPECT_THAT(disk.calls, ElementsAre("flush file", "rename", "flush folder"));

  AtomicFolder fresh(folder / "folder");
  std::ofstream(fresh.staging() / "file") << "text";
  disk.calls.clear();
  fresh.commit();
  EXPECT_THAT(disk.calls, ElementsAre("flush file", "flush folder", "rename", "flush folder"));
}

TEST_F(Atomic, FullDiskSaysSoAndKeepsTheOldContent) {
  const fs::path path = folder.write("a", "old");
  write_folder("b", "file", "old");
  DiskFaults disk;
  disk.free_bytes = 2;
  EXPECT_ERROR(write_file(path, "longer"), path.string(), "No space left on device");
  EXPECT_ERROR(write_folder("b", "file", "new"), "No space left on device");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(read_file(folder / "b/file"), "old");
  EXPECT_THAT(folder.names(), ElementsAre("a", "b"));
}

TEST_F(Atomic, FullDiskIsNotBadInputAndCannotBeCommitted) {
  DiskFaults disk;
  disk.free_bytes = 0;
  AtomicFile file(folder / "a");
  EXPECT_THAT([&] { file.write("text"); }, ::testing::Throws<Error>(::testing::Truly([](const Error& error) {
                return dynamic_cast<const InputError*>(&error) == nullptr;
              })));
  EXPECT_ERROR(file.commit(), "a failure");
  EXPECT_FALSE(fs::exists(folder / "a"));
}

TEST_F(Atomic, FailedFlushKeepsTheOldContent) {
  const fs::path path = folder.write("a", "old");
  DiskFaults disk;
  disk.fsync_error = EIO;
  EXPECT_ERROR(write_file(path, "new"), path.string(), "Input/output error");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_THAT(folder.names(), ElementsAre("a"));
}

TEST_F(Atomic, PathsThatCannotWorkAreBadInput) {
  const fs::path file = folder.write("file", "old");
  EXPECT_INPUT_ERROR(write_file(file / "below", ""), file.string(), "Not a directory");
  EXPECT_INPUT_ERROR(write_file(folder.path(), ""), folder.path().string(), "Is a directory");
  EXPECT_INPUT_ERROR(write_file(folder / "new/", ""), "Is a directory");
  EXPECT_INPUT_ERROR(write_folder("file", "a", ""), file.string(), "Not a directory");
  EXPECT_EQ(read_file(file), "old");
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

TEST_F(Atomic, ReplacingAFileKeepsItsPermissionsAndLinksToIt) {
  const fs::path path = folder.write("a", "old");
  fs::permissions(path, fs::perms(0600));
  fs::create_symlink("a", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0600));
}

TEST_F(Atomic, PipeIsWrittenAndNotReplaced) {
  const fs::path path = folder / "pipe";
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  const int reader = ::open(path.c_str(), O_RDONLY | O_NONBLOCK);
  write_file(path, "text");
  std::string received(4, ' ');
  EXPECT_EQ(::read(reader, received.data(), received.size()), 4);
  ::close(reader);
  EXPECT_EQ(received, "text");
  EXPECT_TRUE(fs::is_fifo(path));
}

TEST_F(Atomic, FolderReplacesAnotherWholeWithOrWithoutExchange) {
  for (const bool can_exchange : {true, false}) {
    DiskFaults disk;
    disk.can_exchange = can_exchange;
    write_folder("step", "old", "1");
    write_folder("step/", "new", "2");
    EXPECT_FALSE(fs::exists(folder / "step/old"));
    EXPECT_EQ(read_file(folder / "step/new"), "2");
    EXPECT_THAT(folder.names(), ElementsAre("step"));
  }
}

TEST_F(Atomic, LinkIsRepointedAndItsOldTargetKept) {
  write_folder("one", "file", "1");
  write_folder("two", "file", "2");
  write_symlink(folder / "last", "one");
  write_symlink(folder / "last", "two");
  EXPECT_EQ(fs::read_symlink(folder / "last"), "two");
  EXPECT_INPUT_ERROR(write_symlink(folder / "one", "two"), "one: cannot create the link", "Is a directory");
  EXPECT_EQ(read_file(folder / "one/file"), "1");
  EXPECT_THAT(folder.names(), ElementsAre("last", "one", "two"));
}

TEST_F(Atomic, RemovesAFolderIfThereIsOne) {
  write_folder("step", "file", "1");
  remove_folder(folder / "step");
  remove_folder(folder / "step");
  EXPECT_THAT(folder.names(), ElementsAre());
}

TEST_F(Atomic, KilledWriterLeavesTheOldContentAndIsCleanedUpAfter) {
  write_folder("step", "file", "old");
  folder.write(".keep", "");
  folder.write("notes.unfinished", "");
  const pid_t child = ::fork();
  if (child == 0) {
    const AtomicFolder fresh(folder / "step");
    write_file(fresh.staging() / "file", "new");
    AtomicFile file(folder / "config");
    ::raise(SIGKILL);
  }
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
  EXPECT_EQ(read_file(folder / "step/file"), "old");
  EXPECT_EQ(folder.names().size(), 5);
  remove_unfinished_writes(folder.path());
  EXPECT_THAT(folder.names(), ElementsAre(".keep", "notes.unfinished", "step"));
}

TEST_F(Atomic, OnlyAbandonedWritesOfTheSamePathAreRemoved) {
  AtomicFile file(folder / "out");
  const AtomicFolder fresh(folder / "out");
  folder.write(".out.0123abcd.unfinished", "");
  folder.write(".other.0123abcd.unfinished", "");
  remove_abandoned_writes(folder / "out");
  EXPECT_EQ(folder.names().size(), 3);
  EXPECT_FALSE(fs::exists(folder / ".out.0123abcd.unfinished"));
  file.commit();
}

TEST_F(Atomic, AProcessThatIsEndingDiscardsItsWrites) {
  const auto interrupted = [&] {
    const AtomicFolder fresh(folder / "export");
    const AtomicFile inside(fresh.staging() / "weights");
    const AtomicFile beside(folder / "file");
    discard_writes_at_exit();
    ::_exit(0);
  };
  EXPECT_EXIT(interrupted(), ::testing::ExitedWithCode(0), "");
  EXPECT_THAT(folder.names(), ElementsAre());
}

}  // namespace
}  // namespace ramet::io
