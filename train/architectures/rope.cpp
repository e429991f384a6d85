#include <fmt/format.h>
#include <ramet/train/architectures/rope.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {

using namespace value;

Option rope_scaling_option() {
  const Options options{
      {"rope_type", choice({"linear", "llama3", "yarn"}), kRequired,
       "`linear` slows every rotation, and `llama3` and `yarn` only the slow ones."},
      {"factor", number(kAtLeastOne), kRequired, "How much slower."},
      {"low_freq_factor", number(kAboveZero), kUnset,
       "For `llama3`: rotations with fewer turns than this in the original context are slowed fully."},
      {"high_freq_factor", number(kAboveZero), kUnset, "For `llama3`: those with more turns stay."},
      {"original_max_position_embeddings", integer(kSize), kUnset,
       "For `llama3` and `yarn`: the original context."},
      {"beta_slow", number(kAboveZero), kUnset, "For `yarn`: like `low_freq_factor`; by default 1."},
      {"beta_fast", number(kAboveZero), kUnset, "For `yarn`: like `high_freq_factor`; by default 32."},
      {"attention_factor", number(kAboveZero), kUnset,
       "For `yarn`: multiplies queries and keys; by default `1 + ln(factor) / 10`."}};
  return {"rope_scaling", object(options), kUnset, "Slows the rotations, for a longer context."};
}

models::RopeScaling rope_scaling(const Json& model) {
  if (!model.has("rope_scaling")) return {};
  const Json& stated = model["rope_scaling"];
  models::RopeScaling scaling{models::RopeType::Linear, stated["factor"].number()};
  if (stated["rope_type"] == "linear") return scaling;
  if (stated["rope_type"] == "llama3") {
    scaling.rope_type = models::RopeType::Llama3;
    scaling.low_freq_factor = stated["low_freq_factor"].number();
    scaling.high_freq_factor = stated["high_freq_factor"].number();
  } else {
    scaling.rope_type = models::RopeType::Yarn;
    if (stated.has("beta_slow")) scaling.beta_slow = stated["beta_slow"].number();
    if (stated.has("beta_fast")) scaling.beta_fast = stated["beta_fast"].number();
    if (stated.has("attention_factor")) scaling.attention_factor = stated["attention_factor"].number();
  }
  scaling.original_max_position_embeddings = stated["original_max_position_embeddings"].integer();
  return scaling;
}

void read_rope_parameters(const Json& parameters, Json& model) {
  ConfigReader rope(parameters);
  rope.move_to(model, {"rope_theta"});
  rope.require("partial_rotary_factor", {1});
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (const Json own = rope.take(layer_type); !own.is_null())
      own.reject("this type of model has the same rotary settings in all its layers");
  }
  const Json type = rope.take("rope_type", rope.take("type"));
  if (type.is_null() || type == "default") return;
  if (type != "linear" && type != "llama3" && type != "yarn")
    type.reject(
        fmt::format(R"({} is not supported; Ramet implements "linear", "llama3" and "yarn")", type.dump()));
  Json scaling = parameters.replaced_by(Json::Object{{"rope_type", type}});
  if (type != "linear") scaling.set("original_max_position_embeddings", model["max_position_embeddings"]);
  rope.move_to(scaling,
               {"factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"});
  if (type == "yarn") {
    rope.move_to(scaling, {"beta_slow", "beta_fast", "attention_factor"});
    rope.require("truncate", {true});
    for (const char* key : {"mscale", "mscale_all_dim"}) rope.require(key, {Json()});
  }
  model.set("rope_scaling", scaling);
}

void read_rope(ConfigReader& file, Json& model) {
  const Json none = Json::Object();
  const Json older = file.take("rope_scaling", none);
  const Json newer = file.take("rope_parameters", none);
  const Json original_context = file.take("original_max_position_embeddings");
  file.move_to(model, {"rope_theta"});
  file.require("partial_rotary_factor", {1});
  if (file.is_lenient()) return;

  read_rope_parameters(older == none ? newer : older, model);
  if (Json* scaling = model.find("rope_scaling");
      scaling != nullptr && (*scaling)["rope_type"] != "linear" && !original_context.is_null())
    scaling->set("original_max_position_embeddings", original_context);
}

}  // namespace ramet::train
