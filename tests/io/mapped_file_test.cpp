#include <fcntl.h>
#include <gmock/gmock.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/mapped_file.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

namespace fs = std::filesystem;

class MappedFile : public ::testing::Test {
 protected:
  int64_t count_marks() const { return std::ranges::count(file.bytes(), 'x'); }

  const testing::TempFolder folder;
  const std::string content = std::string(100'000, 'x');
  const InputFile file{folder.write("data", content), Access::Mapped};
};

TEST_F(MappedFile, ACutInTheMiddleOfAReadIsAnError) {
  const auto read = [&] {
    fs::resize_file(file.path(), 0);
    EXPECT_EQ(count_marks(), 0);
  };
  EXPECT_ERROR(read_unchanged(file.bytes().data(), read), file.path().string(), "cut or overwritten");
}

TEST_F(MappedFile, AReadIsRepeatedIfTheFileWasOnlyChangedMeanwhile) {
  std::vector<int64_t> counts;
  read_unchanged(&file.bytes().back(), [&] {
    if (counts.empty()) folder.write("data", std::string(content.size(), 'y'));
    counts.push_back(count_marks());
    if (counts.size() > 1) return;
    folder.write("data", content);
    fs::last_write_time(file.path(), {});
  });
  EXPECT_THAT(counts, ::testing::ElementsAre(0, content.size()));
}

TEST_F(MappedFile, BytesThatArriveAfterTheirWriteWasStampedAreNoticed) {
  // Only the first write to a page of a shared mapping sets the file's times.
  const Descriptor writer(::open(file.path().c_str(), O_RDWR | O_CLOEXEC));
  auto* const page = static_cast<char*>(::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, writer.get(), 0));
  const auto read = [&] { read_unchanged(file.bytes().data(), [] {}); };
  read();
  *page = 'x';
  fs::last_write_time(file.path(), {});
  read();
  *page = 'y';
  EXPECT_ERROR(read(), "cut or overwritten");
  ::munmap(page, 1);
}

TEST_F(MappedFile, ReleasedPagesCanStillBeRead) {
  release_pages(file.bytes().substr(5000, 50'000));
  EXPECT_EQ(count_marks(), content.size());
  release_pages(content);
  EXPECT_EQ(file.bytes(), content);
}

TEST_F(MappedFile, AnUnguardedReadOfACutFileEndsWithAMessage) {
  fs::resize_file(file.path(), 0);
  EXPECT_EXIT(std::exit(count_marks() == 0 ? 0 : 2), ::testing::ExitedWithCode(1), "data: the file was cut");
}

TEST(ReadAccess, ASmallFileIsCopied) {
  const testing::TempFolder folder;
  const InputFile file(folder.write("data", "content"));
  fs::resize_file(file.path(), 0);
  EXPECT_EQ(file.bytes(), "content");
}

TEST(TensorPieces, AreSmallAndInLogicalOrder) {
  for (const Dims& sizes : {Dims{3, 1'100'000}, Dims{1100, 3000}}) {
    const Tensor whole = arange(sizes.product()).view({sizes[1], sizes[0]}).t();
    std::vector<Tensor> flat;
    for (const Tensor& piece : pieces_of(whole)) {
      EXPECT_LE(piece.numel(), 1 << 20);
      flat.push_back(piece.flatten());
    }
    EXPECT_TRUE((cat(flat) == whole.flatten()).all().item<bool>());
  }
}

}  // namespace
}  // namespace ramet::io
