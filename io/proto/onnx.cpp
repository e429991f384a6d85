// The field numbers are those of onnx.proto.

#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/atomic.h>
#include <ramet/io/proto/onnx.h>
#include <ramet/io/proto/protobuf.h>

#include <algorithm>

namespace ramet::io {
namespace {

constexpr int64_t kIrVersion = 8;
constexpr int64_t kTextIrVersion = 9;
constexpr int64_t kStringType = 8;
constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr int64_t kMlOpset = 4;
constexpr int64_t kLargestMessage = std::numeric_limits<int32_t>::max();
/// Smaller tensors stay in the model's file, where shape inference can read them.
constexpr int64_t kSmallestExternal = 1024;
/// Lets a runtime map external tensors.
constexpr int64_t kPageBytes = 4096;

bool is_of_ml_domain(const OnnxNode& node) { return node.type == "LabelEncoder"; }

ProtoMessage key_and_value(std::string_view key, std::string_view value) {
  return ProtoMessage().string(1, key).string(2, value);
}

ProtoMessage encode(const OnnxAttribute& attribute) {
  enum : uint8_t { kName = 1, kReal = 2, kInteger = 3, kText = 4, kIntegers = 8, kTexts = 9, kType = 20 };
  enum : uint8_t { kRealType = 1, kIntegerType = 2, kTextType = 3, kIntegersType = 7, kTextsType = 8 };
  ProtoMessage message;
  message.string(kName, attribute.name);
  if (const auto* real = std::get_if<float>(&attribute.value))
    return message.float32(kReal, *real).integer(kType, kRealType);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value))
    return message.integer(kInteger, *integer).integer(kType, kIntegerType);
  if (const auto* text = std::get_if<std::string>(&attribute.value))
    return message.string(kText, *text).integer(kType, kTextType);
  if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute.value)) {
    for (const std::string& text : *texts) message.string(kTexts, text);
    return message.integer(kType, kTextsType);
  }
  for (const int64_t integer : std::get<std::vector<int64_t>>(attribute.value))
    message.integer(kIntegers, integer);
  return message.integer(kType, kIntegersType);
}

ProtoMessage encode(const OnnxNode& node) {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5, kDomain = 7 };
  ProtoMessage message;
  for (const std::string& input : node.inputs) message.string(kInput, input);
  for (const std::string& output : node.outputs) message.string(kOutput, output);
  message.string(kName, node.outputs.front()).string(kType, node.type);
  for (const OnnxAttribute& attribute : node.attributes) message.message(kAttribute, encode(attribute));
  if (is_of_ml_domain(node)) message.string(kDomain, kMlDomain);
  return message;
}

ProtoMessage encode(const OnnxPort& port) {
  enum : uint8_t { kName = 1, kType = 2, kTensorType = 1, kElementType = 1, kShape = 2 };
  enum : uint8_t { kDimension = 1, kFixedSize = 1, kNamedSize = 2 };
  ProtoMessage shape;
  for (const auto& size : port.sizes) {
    const auto* fixed = std::get_if<int64_t>(&size);
    shape.message(kDimension, fixed != nullptr
                                  ? ProtoMessage().integer(kFixedSize, *fixed)
                                  : ProtoMessage().string(kNamedSize, std::get<std::string>(size)));
  }
  ProtoMessage tensor_type;
  tensor_type.integer(kElementType, port.is_text ? kStringType : onnx_data_type(port.dtype))
      .message(kShape, shape);
  ProtoMessage type;
  type.message(kTensorType, tensor_type);
  return ProtoMessage().string(kName, port.name).message(kType, type);
}

/// A stretch of a file: some bytes, then the elements of a tensor, if there is one.
struct Piece {
  std::string bytes;
  Tensor elements = {};
};

class Content {
 public:
  void add(Piece piece) {
    size_ += std::ssize(piece.bytes) + (piece.elements.defined() ? piece.elements.nbytes() : 0);
    pieces_.push_back(std::move(piece));
  }
  void add(const Content& other) {
    for (const Piece& piece : other.pieces_) add(piece);
  }
  int64_t size() const { return size_; }

  void write_to(AtomicFile& file) const {
    for (const auto& [bytes, elements] : pieces_) {
      file.write(bytes);
      if (elements.defined()) write_elements(file, elements);
    }
  }

 private:
  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

struct ExternalData {
  std::string location;
  Content content = {};
};

/// The field of the graph that holds one initializer.
Piece encode(const NamedTensor& initializer, ExternalData* external) {
  enum : uint8_t { kSize = 1, kType = 2, kName = 8, kRawData = 9, kExternalData = 13, kIsExternal = 14 };
  constexpr int kInitializer = 5;
  const Tensor& tensor = initializer.tensor;
  ProtoMessage message;
  for (const int64_t size : tensor.sizes()) message.integer(kSize, size);
  message.integer(kType, onnx_data_type(tensor.dtype())).string(kName, initializer.name);
  if (external == nullptr || tensor.nbytes() < kSmallestExternal) {
    const std::string start = message.header(kRawData, tensor.nbytes()).bytes();
    return {ProtoMessage().header(kInitializer, start.size() + tensor.nbytes()).bytes() + start, tensor};
  }
  const int64_t gap = (kPageBytes - external->content.size() % kPageBytes) % kPageBytes;
  message.message(kExternalData, key_and_value("location", external->location))
      .message(kExternalData, key_and_value("offset", std::to_string(external->content.size() + gap)))
      .message(kExternalData, key_and_value("length", std::to_string(tensor.nbytes())))
      .integer(kIsExternal, 1);
  external->content.add(Piece{std::string(gap, '\0'), tensor});
  return {ProtoMessage().message(kInitializer, message).bytes()};
}

Content encode_graph(const OnnxModel& model, ExternalData* external) {
  enum : uint8_t { kNode = 1, kName = 2, kInput = 11, kOutput = 12 };
  ProtoMessage message;
  for (const OnnxNode& node : model.nodes) message.message(kNode, encode(node));
  message.string(kName, model.name);
  for (const OnnxPort& input : model.inputs) message.message(kInput, encode(input));
  for (const OnnxPort& output : model.outputs) message.message(kOutput, encode(output));
  Content content;
  content.add(Piece{message.bytes()});
  for (const NamedTensor& initializer : model.initializers) content.add(encode(initializer, external));
  return content;
}

Content encode_model(const OnnxModel& model, ExternalData* external) {
  enum : uint8_t { kIr = 1, kProducer = 2, kProducerVersion = 3, kGraph = 7, kOpset = 8, kMetadata = 14 };
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  const Content graph = encode_graph(model, external);
  ProtoMessage message;
  message.integer(kIr, model.opset < kOnnxTextOpset ? kIrVersion : kTextIrVersion)
      .string(kProducer, "ramet")
      .string(kProducerVersion, RAMET_VERSION);
  message.message(kOpset, ProtoMessage().string(kDomain, "").integer(kVersion, model.opset));
  if (std::ranges::any_of(model.nodes, is_of_ml_domain))
    message.message(kOpset, ProtoMessage().string(kDomain, kMlDomain).integer(kVersion, kMlOpset));
  for (const auto& [key, value] : model.metadata) message.message(kMetadata, key_and_value(key, value));
  Content content;
  content.add(Piece{message.header(kGraph, graph.size()).bytes()});
  content.add(graph);
  return content;
}

}  // namespace

int64_t onnx_data_type(DType dtype) {
  switch (dtype) {
    case kFloat32: return 1;
    case kUInt8: return 2;
    case kInt32: return 6;
    case kInt64: return 7;
    case kBool: return 9;
    case kFloat16: return 10;
    case kFloat64: return 11;
    case kBFloat16: break;
  }
  return 16;
}

std::filesystem::path write_onnx(const std::filesystem::path& path, const OnnxModel& model,
                                 int64_t max_bytes) {
  AtomicFile file(path);
  std::filesystem::path data_path = path;
  data_path += ".data";
  ExternalData external{data_path.filename().string()};
  Content content = encode_model(model, nullptr);
  if (content.size() > std::min(max_bytes, kLargestMessage)) content = encode_model(model, &external);
  content.write_to(file);
  if (external.content.size() == 0) {
    data_path.clear();
  } else {
    // Both files are complete before either replaces an old one.
    AtomicFile data_file(data_path);
    external.content.write_to(data_file);
    data_file.commit();
  }
  file.commit();
  return data_path;
}

}  // namespace ramet::io
