#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/sampler.h>
#include <ramet/train/config/options.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/metrics/outputs.h>

namespace ramet::train {
namespace {

using data::Field;

constexpr const char* kReal = "real";

Dims read_shape(const Json& shape) {
  // A batch has one dimension more.
  return value::list(value::integer(kAtLeastZero), {.max = Dims::kCapacity - 1})->resolve(shape).integers();
}

/// A resume may change the precision, so the width of real numbers is not stored.
std::string_view kind_of(DType dtype) { return is_floating_point(dtype) ? kReal : dtype_name(dtype); }

Json field_json(const Field& field) {
  Json::Array open(field.shape.size());
  for (const auto& [dim, name] : field.open_dims) open.at(dim) = name;
  return Json::Object{{"name", field.name},
                      {"dtype", kind_of(field.dtype)},
                      {"shape", Json::array_of(field.shape)},
                      {"open_dims", open},
                      {"is_target", field.role == Field::Role::Target}};
}

Field read_field(const Json& json, DType real) {
  const Json& dtype = json["dtype"];
  Field field{json["name"].string(),
              dtype == kReal ? real : blame(dtype, [&] { return parse_dtype(dtype.string()); }),
              read_shape(json["shape"]),
              json["is_target"].boolean() ? Field::Role::Target : Field::Role::Input};
  const Json::Array& open = json["open_dims"].elements();
  if (open.size() != field.shape.size()) json["open_dims"].reject_as_not("one entry for each dimension");
  for (int64_t dim = 0; dim < std::ssize(open); ++dim) {
    if (!open[dim].is_null()) field.open_dims[dim] = open[dim].string();
  }
  return field;
}

std::string shape_text(const Field& field) {
  std::vector<std::string> sizes;
  sizes.reserve(field.shape.size());
  for (int64_t dim = 0; dim < std::ssize(field.shape); ++dim)
    sizes.push_back(field.open_dims.contains(dim) ? field.open_dims.at(dim)
                                                  : std::to_string(field.shape[dim]));
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace

data::DatasetInfo with_plain_members(data::DatasetInfo info) {
  for (const Field& field : info.fields) {
    for (const auto& [dim, name] : field.open_dims) {
      RAMET_CHECK(dim >= 0 && dim < std::ssize(field.shape),
                  "the field \"{}\" has the shape {}, and no dimension {} to leave open", field.name,
                  field.shape.str(), dim);
    }
    if (field.name == "inputs")
      std::tie(info.input_shape, info.input_dtype) = std::tie(field.shape, field.dtype);
    if (field.name == "targets")
      std::tie(info.target_shape, info.target_dtype) = std::tie(field.shape, field.dtype);
  }
  return info;
}

Json describe_layout(const data::DatasetInfo& info) {
  Json json = Json::Object{{"input_shape", Json::array_of(info.input_shape)},
                           {"target_shape", Json::array_of(info.target_shape)},
                           {"vocab_size", info.vocab_size},
                           {"classes", info.classes}};
  if (info.fields.empty()) return json;
  Json::Array& fields = json.set("fields", Json::Array()).elements();
  for (const Field& field : info.fields) fields.push_back(field_json(field));
  return json;
}

data::DatasetInfo stored_layout(const Json& described, DType real) {
  const ValueTypePtr size = value::integer(kAtLeastZero);
  const int64_t vocab_size = size->resolve(described["vocab_size"]).integer();
  const int64_t classes = described.has("classes") ? size->resolve(described["classes"]).integer() : 0;
  data::DatasetInfo info{.input_shape = read_shape(described["input_shape"]),
                         .input_dtype = vocab_size > 0 ? kInt64 : real,
                         .target_shape = read_shape(described["target_shape"]),
                         .target_dtype = classes > 0 ? kInt64 : real,
                         .classes = classes,
                         .vocab_size = vocab_size};
  for (const Json& field : described.has("fields") ? described["fields"].elements() : Json::Array())
    info.fields.push_back(read_field(field, real));
  return with_plain_members(info);
}

std::string layout_text(const data::DatasetInfo& info) {
  if (info.fields.empty()) {
    return fmt::format("inputs of shape {} and {} of shape {}", info.input_shape.str(),
                       is_floating_point(info.target_dtype) ? "real targets" : "labels",
                       info.target_shape.str());
  }
  std::vector<std::string> parts;
  parts.reserve(info.fields.size());
  for (const Field& field : info.fields)
    parts.push_back(fmt::format("{}: {} {}", field.name, kind_of(field.dtype), shape_text(field)));
  return fmt::to_string(fmt::join(parts, ", "));
}

void check_fields(const data::Batch& batch, const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    if (!batch.contains(field.name)) fail<InputError>("there is no tensor \"{}\"", field.name);
    const Tensor& tensor = batch.at(field.name);
    const Dims shape = tensor.sizes().slice(1);
    Dims expected = field.shape;
    for (const auto& [dim, name] : field.open_dims) expected[dim] = dim < std::ssize(shape) ? shape[dim] : 0;
    if (shape != expected || tensor.dtype() != field.dtype) {
      fail<InputError>("a sample of \"{}\" must be {} {}, but is {} {}", field.name, field.dtype,
                       shape_text(field), tensor.dtype(), shape.str());
    }
  }
}

void check_labels(const data::Dataset& dataset, const std::vector<Output>& outputs) {
  constexpr int64_t kBatchSize = 256;
  const data::Sampler in_order(dataset.size(), {.batch_size = kBatchSize});
  for (const Output& output : outputs) {
    if (output.kind != Output::Kind::Classes || output.target.empty()) continue;
    for (int64_t step = 0; step < in_order.steps_per_epoch(); ++step) {
      const std::vector<int64_t> indices = in_order.indices(step);
      const Tensor targets = dataset.get_batch({.indices = indices}).at(output.target);
      if (targets.is_floating_point()) break;
      for (int64_t place = 0; const int64_t label : targets.to_vector<int64_t>()) {
        const int64_t sample = indices[place++ / (targets.numel() / targets.size(0))];
        if (label == output.ignore_index || (label >= 0 && label < columns_of(output))) continue;
        fail<InputError>(R"(sample {} has the label {} in "{}", but the output "{}" has {} classes)", sample,
                         label, output.target, output.name, columns_of(output));
      }
    }
  }
}

data::Batch select_fields(const data::Batch& batch, const std::vector<Field>& fields) {
  NamedTensors tensors;
  for (const Field& field : fields) tensors.push_back({field.name, batch.at(field.name)});
  return data::Batch(std::move(tensors));
}

data::Batch meta_batch(const std::vector<Field>& fields, int64_t samples) {
  NamedTensors tensors;
  for (const Field& field : fields) {
    Dims sizes = field.shape;
    sizes.insert(0, samples);
    tensors.push_back({field.name, empty(sizes, {field.dtype, kMeta})});
  }
  return data::Batch(std::move(tensors));
}

}  // namespace ramet::train
