#pragma once

#include <ramet/core/communicator.h>
#include <ramet/core/distributed/transport.h>

namespace ramet::detail {

/// Which replica owns which slice of each parameter, and how slices travel.
///
/// A parameter is cut into segments by its size alone, along the dimension that is outermost in memory. A
/// replica owns consecutive segments, so a sum over segments is the same sum on any number of replicas.
class Shards {
 public:
  /// The rows `[first, first + count)` of a parameter.
  struct Slice {
    int owner;
    int64_t first;
    int64_t count;
  };

  struct Layout {
    Tensor parameter;
    int64_t dim = 0;
    int64_t row_size = 0;
    /// The first row of each segment, and then the number of rows.
    std::vector<int64_t> segments = {};
    /// In the order of their rows. A frozen or empty parameter has none.
    std::vector<Slice> slices = {};
    /// This replica's slice as a leaf that shares the parameter's memory, or the parameter if that is all of
    /// it.
    Tensor own = {};

    bool is_whole() const { return slices.size() == 1; }
  };

  /// `can_cut` says of each parameter whether several replicas may own it.
  Shards(const NamedTensors& parameters, const std::vector<bool>& can_cut, Communicator& communicator,
         int simulated_replicas);

  int rank() const { return communicator_.rank(); }
  int replicas() const { return replicas_; }
  Communicator& communicator() const { return communicator_; }
  const std::vector<Layout>& layouts() const { return layouts_; }
  /// Null if this replica owns nothing of it.
  const Slice* own_slice(size_t parameter) const;
  /// This replica's slice of a tensor with the parameter's sizes.
  Tensor own_view(size_t parameter, const Tensor& whole) const;
  /// The elements of some rows as a vector, for a tensor that is laid out as the parameter is.
  Tensor elements(size_t parameter, const Tensor& whole, const Slice& rows) const;

  // All replicas make these calls alike.

  std::vector<std::string> exchange(std::string_view message, std::string_view purpose) const;
  int64_t collectives_run() const;
  void start(distributed::Transfers transfers) const;
  void finish() const;
  /// Gives every replica the owners' slices of all parameters.
  void share_weights() const;
  /// Joins the owners' tensors on replica 0. `description` has the dtype and the sizes of the result.
  Tensor gather(size_t parameter, const Tensor& own, const Tensor& description) const;

 private:
  void assign_owners(const std::vector<bool>& can_cut);

  Communicator& communicator_;
  int replicas_;
  std::vector<Layout> layouts_;
};

/// The elements of a dense tensor as a vector, in the order of memory.
Tensor flat_view(const Tensor& dense);

}  // namespace ramet::detail
