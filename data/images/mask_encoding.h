#pragma once

// Which class each pixel of a mask stands for.

#include <ramet/io/images/mask.h>

#include <map>
#include <optional>
#include <span>
#include <unordered_map>

namespace ramet::data {

/// The label of a pixel that counts for nothing, which `cross_entropy` ignores by default.
inline constexpr int32_t kIgnoredPixel = -100;

/// What programs save for the foreground of a black and white mask.
inline constexpr io::MaskValue kWhites[] = {1, UINT8_MAX, UINT16_MAX};

struct MaskClass {
  std::string name;
  std::vector<io::MaskValue> values;
};

struct MaskOptions {
  /// Without any, each value of the training masks is a class.
  std::vector<MaskClass> classes = {};
  std::vector<io::MaskValue> ignore = {};
};

struct MaskEncoding {
  struct Entry {
    io::MaskValue value;
    int32_t label;
    /// What the index `value` looks like in the training masks' palette.
    std::optional<io::MaskValue> color = {};
  };

  /// Of two for one value, the first counts.
  std::vector<Entry> entries = {};
  /// Whether a mask with a palette goes by its indices, and not by their colours.
  bool by_index = false;
  /// Whether any other grey is taken for black or white, whichever is nearer.
  bool thresholded = false;

  /// Makes these values count for nothing, whatever they were.
  void ignore(std::span<const io::MaskValue> values);
  /// Whether 255 is a class beside a few small numbers. Many datasets mark unlabelled pixels that way.
  bool seems_to_have_void() const;
};

/// "7", "#ff8000" or "transparent".
std::string mask_value_name(io::MaskValue value);
/// The reverse.
std::optional<io::MaskValue> parse_mask_value(std::string_view name);

/// One of the values that a mask has.
struct MaskShade {
  static constexpr io::MaskValue kNoPalette = UINT32_MAX;

  io::MaskValue value = 0;
  /// The colour of that index.
  io::MaskValue color = kNoPalette;

  bool is_index() const { return color != kNoPalette; }
  io::MaskValue shown() const { return is_index() ? color : value; }
  friend auto operator<=>(const MaskShade&, const MaskShade&) = default;
};

/// What the training masks hold.
struct MaskTally {
  struct Use {
    int64_t pixels = 0;
    /// The stretches of neighbours in a row that they make up.
    int64_t runs = 0;
    std::string first_file = {};
  };

  std::map<MaskShade, Use> shades = {};
  /// The first one whose compression changes values, if there is any.
  std::string lossy_file = {};
  /// The first one that has 1, and nothing else but 0.
  std::string file_of_ones = {};
  /// Whether any has several of `kWhites`.
  bool has_two_whites = false;
};

/// Sets `classes` to their names. Masks that leave their meaning open are an `InputError`.
MaskEncoding fit_masks(const MaskTally& tally, const MaskOptions& options, std::vector<std::string>& classes,
                       std::vector<std::string>& warnings);

class MaskLookup {
 public:
  explicit MaskLookup(const MaskEncoding& encoding);

  /// Nothing for a shade that the encoding does not know.
  std::optional<int32_t> label_of(MaskShade shade) const;

 private:
  bool by_index_;
  bool thresholded_;
  std::unordered_map<io::MaskValue, MaskEncoding::Entry> by_value_;
  /// Nothing where several classes look alike.
  std::unordered_map<io::MaskValue, std::optional<int32_t>> by_color_;
};

/// A PNG file in the form of the training masks. Each of `labels` has an entry.
std::string paint_mask(const MaskEncoding& encoding, io::Mask labels);

}  // namespace ramet::data
