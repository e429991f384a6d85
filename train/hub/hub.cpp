#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/hub/cache.h>
#include <ramet/train/hub/client.h>
#include <ramet/train/hub/download.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/hub/settings.h>
#include <ramet/train/hugging_face/folder.h>

#include <algorithm>
#include <mutex>

namespace ramet::train::hub {
namespace {

namespace fs = std::filesystem;
using hugging_face::is_there;

/// What the process has learnt of one model.
struct Known {
  /// By branch or tag.
  std::map<std::string, std::string> commits;
  /// Why the hub did not serve. What the cache can stand in for is then not asked again.
  std::string failure;
};

struct Process {
  std::mutex mutex;
  std::map<std::string, Known> models;
  std::function<void(const DownloadProgress&)> observer = [](const DownloadProgress&) {};
};

Process& process() {
  static Process state;
  return state;
}

bool holds_weights(const fs::path& folder) {
  return std::ranges::any_of(
      std::array{hugging_face::kWeightsFile, hugging_face::kIndexFile, hugging_face::kAdapterWeightsFile},
      [&](const char* name) { return is_there(folder / name); });
}

/// One call's work on one model. Threads take turns.
class Model {
 public:
  explicit Model(const Address& address)
      : lock_(process().mutex),
        address_(address),
        name_(Address{address.repository, std::string(kDefaultRevision)}.str()),
        known_(process().models[address.repository]),
        cache_(address.repository) {}

  const Address& pin() {
    if (address_.is_pinned()) return address_;
    if (!known_.commits.contains(address_.revision)) known_.commits.emplace(address_.revision, find_commit());
    address_.revision = known_.commits.at(address_.revision);
    return address_;
  }

  fs::path fetch(Need need) {
    pin();
    const std::optional<Listing> listing = find_listing(need);
    if (!listing) return folder();
    for_each_batch(*listing, need,
                   [&](const Names& names) { fetch_files(*listing, missing(*listing, names)); });
    // A branch moves on only once the new commit can stand in for the old one without the network.
    for (const auto& [revision, commit] : known_.commits) {
      const std::optional<std::string> before = cache_.read_ref(revision);
      const bool would_lose_weights =
          need != Need::Weights && before && holds_weights(cache_.snapshot(*before));
      if (commit == address_.revision && !would_lose_weights && is_there(folder()))
        cache_.write_ref(revision, commit);
    }
    return folder();
  }

  bool is_at_hand(Need need) const {
    const std::optional<Listing> listing = cache_.read_listing(address_.revision);
    if (!listing) return is_offline() && seems_complete(need);
    bool is_complete = true;
    for_each_batch(*listing, need,
                   [&](const Names& names) { is_complete &= missing(*listing, names).empty(); });
    return is_complete;
  }

 private:
  fs::path folder() const { return cache_.snapshot(address_.revision); }

  Tick tick() const {
    return [this] { process().observer({.model = name_}); };
  }

  /// Runs `ask`, and returns whether it succeeded. Unless the cache `can_stand_in`, a failure is thrown on.
  bool try_hub(bool can_stand_in, const std::function<void()>& ask) {
    if (can_stand_in && (is_offline() || !known_.failure.empty())) return false;
    try {
      ask();
      return true;
    } catch (const UnknownRevision&) {
      throw;
    } catch (const InputError& error) {
      if (!can_stand_in) throw;
      known_.failure = error.what();
    }
    warn_once(name_, fmt::format("{}: using the copy in the cache, since {}", name_, known_.failure));
    return false;
  }

  void refuse_offline(const std::string& lack) const {
    if (is_offline())
      fail<InputError>("HF_HUB_OFFLINE is set, and the cache in {} {}", cache_folder().string(), lack);
  }

  std::string find_commit() {
    std::optional<std::string> commit = cache_.read_ref(address_.revision);
    if (!commit) refuse_offline("does not have it");
    try_hub(commit.has_value(), [&] { commit = ask_commit(address_, tick()); });
    return commit.value();
  }

  /// Transformers fetches files one by one, and leaves no list to compare them with.
  bool seems_complete(Need need) const {
    return need == Need::Weights ? holds_weights(folder()) : is_there(folder());
  }

  std::optional<Listing> find_listing(Need need) {
    std::optional<Listing> listing = cache_.read_listing(address_.revision);
    if (listing) return listing;
    if (!seems_complete(need)) refuse_offline(is_there(folder()) ? "lacks its weights" : "does not have it");
    if (try_hub(seems_complete(need), [&] { listing = ask_listing(address_, tick()); }))
      cache_.write_listing(address_.revision, listing.value());
    return listing;
  }

  /// The shards come last, since only their index names them.
  void for_each_batch(const Listing& listing, Need need,
                      const std::function<void(const Names&)>& visit) const {
    visit(files_beside_weights(listing));
    if (need != Need::Weights) return;
    const Names weights = weight_files(listing);
    visit(weights);
    const std::string& last = weights.back();
    if (last == hugging_face::kIndexFile && cache_.has(address_.revision, last, listing.at(last)))
      visit(shards_in(Json::load(folder() / last), listing));
  }

  Names missing(const Listing& listing, Names names) const {
    std::erase_if(names, [&](const std::string& name) {
      return cache_.has(address_.revision, name, listing.at(name));
    });
    return names;
  }

  void fetch_files(const Listing& listing, const Names& names) {
    if (names.empty()) return;
    Names needed = names;
    std::erase_if(needed, [&](const std::string& name) { return is_dispensable(name, listing); });
    if (!needed.empty()) refuse_offline("lacks " + first_few(needed, ", "));
    try_hub(needed.empty(), [&] {
      DownloadProgress progress{.model = name_, .files = std::ssize(names)};
      for (const std::string& name : names) progress.total_bytes += listing.at(name).size;
      const auto end = [&] {
        progress.is_over = true;
        process().observer(progress);
      };
      try {
        for (const std::string& name : names) fetch_file(name, listing.at(name), progress);
      } catch (...) {
        end();
        throw;
      }
      end();
    });
  }

  void fetch_file(const std::string& name, const RemoteFile& file, DownloadProgress& progress) const {
    const int64_t before = progress.done_bytes;
    const auto report = [&](int64_t bytes, bool is_waiting) {
      progress.done_bytes = before + bytes;
      progress.is_waiting = is_waiting;
      process().observer(progress);
    };
    const auto complete = [&](const fs::path& partial) {
      try {
        download(address_, name, file, partial, [&](int64_t bytes) { report(bytes, false); });
      } catch (const InputError& error) {
        fail<InputError>("{} did not download: {}", printable_name(name), error.what());
      }
    };
    cache_.add(address_.revision, name, file, complete, [&] { report(0, true); });
    progress.done_bytes = before + file.size;
  }

  std::scoped_lock<std::mutex> lock_;
  Address address_;
  std::string name_;
  Known& known_;
  Cache cache_;
};

template <class Action>
auto with_model(const std::string& path, const Action& action) {
  const Address address = Address::parse(path);
  try {
    Model model(address);
    return action(model);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path, error.what());
  }
}

}  // namespace

fs::path local_path(const std::string& path, Need need) {
  if (!is_address(path)) return path;
  return with_model(path, [&](Model& model) { return model.fetch(need); });
}

std::string pinned(const std::string& path) {
  if (!is_address(path)) return path;
  // A finished run must open even for a user who has no cache.
  if (const Address address = Address::parse(path); address.is_pinned()) return address.str();
  return with_model(path, [](Model& model) { return model.pin().str(); });
}

bool is_at_hand(const std::string& path, Need need) {
  return !is_address(path) || with_model(path, [&](const Model& model) { return model.is_at_hand(need); });
}

void observe_downloads(std::function<void(const DownloadProgress&)> observer) {
  const std::scoped_lock lock(process().mutex);
  process().observer = std::move(observer);
}

}  // namespace ramet::train::hub
