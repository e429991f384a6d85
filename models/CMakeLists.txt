ramet_add_layer(models
  SOURCES
    batch_generation.cpp generation.cpp gpt2.cpp head.cpp hf_resnet.cpp joined_samples.cpp llama.cpp resnet.cpp
    rope_scaling.cpp sampling.cpp unet.cpp vit.cpp
    table_embeddings.cpp tabm.cpp
    bert.cpp modernbert.cpp text_batch.cpp text_encoder.cpp
  HEADERS generation.h gpt2.h language_model.h llama.h resnet.h sampling.h
  USES core nn)

# The inner loops are in the core, and optimising harder only lengthens the build.
target_compile_options(ramet_models PRIVATE $<$<CONFIG:Release>:-O1>)
