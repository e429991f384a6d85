ramet_add_layer(models
  SOURCES generation.cpp gpt2.cpp head.cpp llama.cpp resnet.cpp sampling.cpp
    batch_generation.cpp joined_samples.cpp rope_scaling.cpp
    rope_scaling.cpp
    hf_resnet.cpp vit.cpp
    unet.cpp
  HEADERS generation.h gpt2.h language_model.h llama.h resnet.h sampling.h
  USES core nn)
