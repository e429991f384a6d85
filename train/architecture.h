#pragma once

// A type of model as one record. With a form in Transformers, it also loads from and exports to a Hugging
// Face folder.

#include <ramet/train/types.h>

#include <variant>

namespace ramet::train {

/// The settings of an object in a config.json that nobody has taken yet. A null one counts as absent.
class ConfigReader {
 public:
  /// A `lenient` reader refuses nothing. An export uses one to learn which keys of another model to drop.
  explicit ConfigReader(Json object, bool lenient = false) : unread_(std::move(object)), lenient_(lenient) {}

  const Json& unread() const { return unread_; }
  bool is_lenient() const { return lenient_; }

  /// Removes `key`, and returns its value or else `fallback`.
  Json take(std::string_view key, Json fallback = {});
  /// Takes each of the `keys`, and sets the option of that name if the key was stated.
  void move_to(Json& options, std::initializer_list<const char*> keys);
  /// Takes `key`, and refuses it if it is stated as anything else.
  void require(std::string_view key, const Json::Array& implemented);
  /// Throws an error that names the place of `value`.
  void refuse(const Json& value, std::string_view problem) const;

 private:
  Json unread_;
  bool lenient_;
};

/// An option that is a dropout rate. The `dropout` of a `pretrained` model replaces it.
struct DropoutOption {
  std::string option;
  /// The keys of config.json that it stands for. A file in which they differ is refused.
  std::vector<std::string> keys;
  /// Transformers' rate where a key is absent.
  double default_rate = 0;
};

/// The layers on top of a classifier's body. Their size follows from the data, and a folder's own last layer
/// is loaded only if its labels fit.
struct HeadForm {
  /// The linear layer that has an output for each label, such as "classifier".
  std::string last_layer;
  /// The option that is its size. `read` leaves it unset, and an export states `id2label` in its place.
  std::string size_option = "num_labels";
  /// Those before it, such as a pooler. They start afresh only if the folder lacks them.
  std::vector<std::string> other_layers = {};
  /// Patterns of tensors that other uses of the body add to it. Loading lists them as unused, as it does with
  /// the tensors of other heads.
  std::vector<std::string> spare_tensors = {};
  /// The rate of AdamW that `ramet init` gives the body.
  double body_lr = 5e-5;
  /// Corrects an export's config.json and weights for a resolved `model` whose inputs had the shape `sample`.
  std::function<void(const Json& model, const Dims& sample, Json& file, NamedTensors& weights)> convert = {};

  /// Those of all its tensors.
  std::vector<std::string> patterns() const;
};

/// How Transformers states an architecture in config.json, and how it names the tensors.
struct TransformersForm {
  /// Such as "llama". Of several architectures with one `model_type`, the last that was added reads its
  /// folders.
  std::string model_type;
  /// Such as "LlamaForCausalLM". Where the options decide the class, `write` sets the key "architectures".
  std::string class_name;
  /// Sets the options of `model`, but for the `dropouts`. It takes every key that bears on the outputs, since
  /// an export keeps the others. A setting that any model may have and Ramet lacks, such as `sliding_window`
  /// or `quantization_config`, is refused afterwards unless this has taken it.
  std::function<void(ConfigReader& file, Json& model)> read;
  /// Corrects `file`, which starts with the options of the resolved `model` under their own names.
  std::function<void(const Json& model, Json& file)> write = {};
  /// For a model of tokens, the option that is the longest sequence. Such a model has a `vocab_size` too.
  std::string context_option = {};
  std::vector<DropoutOption> dropouts = {};
  /// Keys that suggest other outputs, but that Transformers does not heed. One that is true gets a warning.
  std::vector<std::string> ignored_flags = {};

  /// What the names of the tensors lack in a model that was saved without its head, such as "model.".
  std::string body_prefix = {};
  /// Patterns of tensors that files may hold and that loading passes over, such as causal masks.
  std::vector<std::string> saved_constants = {};
  /// The tensor that an export leaves out, unless the model has the option `tie_word_embeddings` as false.
  std::string tied_head = {};

  /// For a classifier.
  std::optional<HeadForm> head = {};
  /// For a model of images, the class that prepares them where preprocessor_config.json names none.
  std::string image_processor = {};
  /// The names that timm has for models of this type, each with its options.
  Json::Object timm_models = {};
};

/// The traits of a type in `model_types()`.
struct Architecture {
  /// Its `traits` are left empty.
  TypeDeclaration declaration;
  /// Whether it takes values or ids, or a function that tells from the resolved options.
  std::variant<data::Meaning, std::function<data::Meaning(const Json& model)>> inputs = data::Meaning::Values;
  std::function<ModulePtr(const Json& model, ModelBuilder& builder)> build = {};
  std::optional<TransformersForm> transformers = {};
};

void add_architecture(Architecture architecture, ModelRegistry& models = model_types());
/// A copy of one that was added, from which to make a variant.
Architecture find_architecture(std::string_view name);

/// The option `activation_checkpointing`, which a `pretrained` model hands on. `unit` is like "each block".
Option checkpointing_option(std::string_view unit);

}  // namespace ramet::train
