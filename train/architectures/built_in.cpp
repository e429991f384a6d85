#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/pretrained.h>

namespace ramet::train {
namespace {

void add_built_in_models(ModelRegistry& models) {
#define RAMET_ADD(name) add_architecture(name##_architecture(), models);
  RAMET_BUILT_IN_ARCHITECTURES(RAMET_ADD)
#undef RAMET_ADD
  add_pretrained(models);
}

}  // namespace

ModelRegistry& model_types() {
  static ModelRegistry registry("model", add_built_in_models);
  return registry;
}

}  // namespace ramet::train
