ramet_add_layer(nn
  SOURCES
    activations.cpp attention.cpp checkpointed.cpp containers.cpp conv.cpp data_parallel.cpp dropout.cpp embedding.cpp
    feed_forward.cpp fused_batch_norm.cpp gradient_reducer.cpp init.cpp linear.cpp lora.cpp losses.cpp module.cpp
    moving_average.cpp normalization.cpp parameter.cpp pooling.cpp residual_stream.cpp rotary.cpp upsampling.cpp
    functional.cpp instance_norm.cpp padding.cpp transformer.cpp
    detail/clone.cpp detail/field_audit.cpp detail/forward_table.cpp detail/overlapping_views.cpp detail/print.cpp
    detail/state_dict.cpp detail/tree.cpp
    recurrent.cpp
    detail/deferred_weights.cpp
  HEADERS cache_room.h
          activations.h child.h containers.h conv.h dropout.h embedding.h feed_forward.h flatten.h init.h linear.h losses.h
          functional.h padding.h transformer.h
          module.h nn.h normalization.h parameter.h pooling.h visitor.h
          recurrent.h
          attention.h checkpointed.h lora.h residual_stream.h rotary.h upsampling.h data_parallel.h moving_average.h
          fused_batch_norm.h call_forward.h forward_table.h
  USES core)

# The inner loops are in the core, and optimising harder only lengthens the build.
target_compile_options(ramet_nn PRIVATE $<$<CONFIG:Release>:-O1>)
