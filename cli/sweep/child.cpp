#include <fcntl.h>
#include <ramet/cli/signals.h>
#include <ramet/cli/sweep/child.h>
#include <ramet/core/check.h>
#include <ramet/io/files.h>
#include <ramet/io/files/posix.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace ramet::cli {
namespace {

/// It still leads to the program after an upgrade has replaced its file.
constexpr const char* kOwnProgram = "/proc/self/exe";
constexpr int kCannotExecute = 127;

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// A child is a run of its own, even within a job of `srun`.
std::vector<std::string> environment_without_mpi() {
  std::vector<std::string> variables{"RAMET_MPI=off"};
  for (char** each = environ; *each != nullptr; ++each) {
    if (!std::string_view(*each).starts_with("RAMET_MPI=")) variables.emplace_back(*each);
  }
  return variables;
}

}  // namespace

Child::Child(const std::vector<std::string>& arguments, std::filesystem::path log) : log_(std::move(log)) {
  const io::Descriptor output(::open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!output.valid()) io::fail_to("write", log_);
  log_start_ = std::filesystem::file_size(log_);
  std::vector<std::string> words{program_invocation_name};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<std::string> variables = environment_without_mpi();
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(variables);

  // The status of a child is lost if whoever started this program ignored SIGCHLD.
  std::signal(SIGCHLD, SIG_DFL);
  // Until it has replaced itself, the child must not take a signal with this process's handlers.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ == 0) {
    // An orphan would keep its run folder locked against the sweep that goes on.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGTERM, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (::getppid() == parent && ::dup2(output.get(), STDOUT_FILENO) >= 0 &&
        ::dup2(output.get(), STDERR_FILENO) >= 0)
      ::execve(kOwnProgram, argv.data(), envp.data());
    ::_exit(kCannotExecute);
  }
  const int reason = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  RAMET_CHECK(pid_ > 0, "cannot start a process: {}", std::generic_category().message(reason));
}

Child::~Child() {
  if (pid_ == 0) return;
  ask_to_stop();
  io::uninterrupted([&] { return ::waitpid(pid_, nullptr, 0); });
}

void Child::ask_to_stop() const {
  if (pid_ != 0) ::kill(pid_, SIGTERM);
}

std::optional<std::string> Child::poll() {
  int status = 0;
  const pid_t ended = ::waitpid(pid_, &status, WNOHANG);
  if (ended == 0) return std::nullopt;
  pid_ = 0;
  RAMET_CHECK(ended > 0, "cannot wait for a process: {}", std::generic_category().message(errno));
  return status == 0 ? "" : failure(status);
}

std::string Child::failure(int status) const {
  if (WIFSIGNALED(status)) {
    return fmt::format("it was ended by signal {}{}", WTERMSIG(status),
                       WTERMSIG(status) == SIGKILL ? ", as happens when the machine runs out of memory" : "");
  }
  if (WEXITSTATUS(status) > kSignalStatusBase)
    return fmt::format("it was stopped by signal {}", WEXITSTATUS(status) - kSignalStatusBase);
  constexpr std::string_view kMark = "\nerror: ";
  const std::string log = io::read_file(log_);
  const std::string own = '\n' + log.substr(std::min(log_start_, log.size()));
  const size_t mark = own.rfind(kMark);
  if (mark == std::string::npos) return fmt::format("it ended with status {}", WEXITSTATUS(status));
  const size_t start = mark + kMark.size();
  return own.substr(start, own.find_last_not_of('\n') + 1 - start);
}

}  // namespace ramet::cli
