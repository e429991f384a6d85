// The only code that calls MPI. It is a library of its own, so that Ramet runs where MPI is not installed.

#include <mpi.h>
#include <ramet/core/check.h>
#include <ramet/core/distributed/mpi_library.h>

#include <algorithm>
#include <array>
#include <vector>

namespace ramet::distributed {
namespace {

void check_status(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("{} failed: {}", call, std::string_view(text.data(), length));
}

#define RAMET_MPI(function, ...) check_status(function(__VA_ARGS__), #function)

MPI_Datatype datatype_of(DType dtype) {
  if (dtype == kInt64) return MPI_INT64_T;
  return dtype == kFloat64 ? MPI_DOUBLE : MPI_FLOAT;
}

class LinkedMpi final : public Mpi {
 public:
  LinkedMpi() {
    int initialized = 0;
    int threading = 0;
    RAMET_MPI(MPI_Initialized, &initialized);
    owns_mpi_ = initialized == 0;
    if (owns_mpi_) RAMET_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
    RAMET_MPI(MPI_Query_thread, &threading);
    RAMET_CHECK(threading >= MPI_THREAD_SERIALIZED, "MPI was started without MPI_THREAD_SERIALIZED");

    for (Lane& lane : lanes_) {
      RAMET_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &lane.group);
      RAMET_MPI(MPI_Comm_set_errhandler, lane.group, MPI_ERRORS_RETURN);
    }
    MPI_Comm machine = MPI_COMM_NULL;
    RAMET_MPI(MPI_Comm_rank, MPI_COMM_WORLD, &place_.rank);
    RAMET_MPI(MPI_Comm_size, MPI_COMM_WORLD, &place_.count);
    RAMET_MPI(MPI_Comm_split_type, MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    RAMET_MPI(MPI_Comm_size, machine, &place_.count_on_machine);
    RAMET_MPI(MPI_Comm_free, &machine);
  }

  Place place() const override { return place_; }

  void start_gather(char* all, std::span<const int> sizes, std::span<const int> offsets) override {
    Lane& messages = lane(Channel::Messages);
    RAMET_MPI(MPI_Iallgatherv, MPI_IN_PLACE, 0, MPI_BYTE, all, sizes.data(), offsets.data(), MPI_BYTE,
              messages.group, &messages.requests.emplace_back());
  }

  void start_sum(void* values, int64_t count, DType dtype) override {
    constexpr int64_t kLargestPiece = int64_t{1} << 27;  // MPI counts in int.
    Lane& sums = lane(Channel::Sums);
    for (int64_t done = 0; done < count; done += kLargestPiece) {
      RAMET_MPI(MPI_Iallreduce, MPI_IN_PLACE, static_cast<char*>(values) + done * element_size(dtype),
                static_cast<int>(std::min(kLargestPiece, count - done)), datatype_of(dtype), MPI_SUM,
                sums.group, &sums.requests.emplace_back());
    }
  }

  void start_send(const void* data, int64_t bytes, int process, int tag) override {
    Lane& transfers = lane(Channel::Transfers);
    for (int64_t done = 0; done < bytes; done += kLongestMessage) {
      RAMET_MPI(MPI_Isend, static_cast<const char*>(data) + done,
                static_cast<int>(std::min(kLongestMessage, bytes - done)), MPI_BYTE, process, tag,
                transfers.group, &transfers.requests.emplace_back());
    }
  }

  void start_receive(void* data, int64_t bytes, int process, int tag) override {
    Lane& transfers = lane(Channel::Transfers);
    for (int64_t done = 0; done < bytes; done += kLongestMessage) {
      RAMET_MPI(MPI_Irecv, static_cast<char*>(data) + done,
                static_cast<int>(std::min(kLongestMessage, bytes - done)), MPI_BYTE, process, tag,
                transfers.group, &transfers.requests.emplace_back());
    }
  }

  void start_farewell() override {
    Lane& farewell = lane(Channel::Farewell);
    RAMET_MPI(MPI_Ibarrier, farewell.group, &farewell.requests.emplace_back());
  }

  bool is_idle(Channel channel) override {
    std::vector<MPI_Request>& requests = lane(channel).requests;
    int done = 0;
    RAMET_MPI(MPI_Testall, static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) requests.clear();
    return done != 0;
  }

  void send_alarm(std::string_view message) override {
    alarm_ = message;
    for (int rank = 0; rank < place_.count; ++rank) {
      if (rank == place_.rank) continue;
      MPI_Request request = MPI_REQUEST_NULL;
      RAMET_MPI(MPI_Isend, alarm_.data(), static_cast<int>(alarm_.size()), MPI_BYTE, rank, kAlarmTag,
                alarm_group(), &request);
      RAMET_MPI(MPI_Request_free, &request);
    }
  }

  std::optional<std::string> receive_alarm() override {
    int arrived = 0;
    MPI_Status status{};
    RAMET_MPI(MPI_Iprobe, MPI_ANY_SOURCE, kAlarmTag, alarm_group(), &arrived, &status);
    if (arrived == 0) return std::nullopt;
    int size = 0;
    RAMET_MPI(MPI_Get_count, &status, MPI_BYTE, &size);
    std::string message(size, '\0');
    RAMET_MPI(MPI_Recv, message.data(), size, MPI_BYTE, status.MPI_SOURCE, kAlarmTag, alarm_group(),
              MPI_STATUS_IGNORE);
    return message;
  }

  void finalize() override {
    if (owns_mpi_) MPI_Finalize();
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  static constexpr int kAlarmTag = 1;
  static constexpr int64_t kLongestMessage = int64_t{1} << 27;  // MPI counts in int.

  struct Lane {
    MPI_Comm group = MPI_COMM_NULL;
    std::vector<MPI_Request> requests;
  };

  Lane& lane(Channel channel) { return lanes_[static_cast<size_t>(channel)]; }
  MPI_Comm alarm_group() { return lane(Channel::Farewell).group; }

  bool owns_mpi_ = false;  // Else the program has initialised it, and will finalise it.
  Place place_;
  std::array<Lane, 4> lanes_;
  std::string alarm_;
};

}  // namespace
}  // namespace ramet::distributed

extern "C" ramet::distributed::Mpi* ramet_start_mpi() { return new ramet::distributed::LinkedMpi(); }
