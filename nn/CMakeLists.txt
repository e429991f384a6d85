ramet_add_layer(nn
  SOURCES activations.cpp clone.cpp containers.cpp conv.cpp dropout.cpp embedding.cpp feed_forward.cpp init.cpp linear.cpp
          fused_batch_norm.cpp losses.cpp module.cpp normalization.cpp parameter.cpp pooling.cpp print.cpp state_dict.cpp tree.cpp
          attention.cpp checkpointed.cpp lora.cpp residual_stream.cpp rotary.cpp upsampling.cpp data_parallel.cpp gradient_reducer.cpp moving_average.cpp
          field_audit.cpp forward_table.cpp overlapping_views.cpp
  HEADERS activations.h child.h containers.h conv.h dropout.h embedding.h feed_forward.h flatten.h init.h linear.h losses.h
          module.h nn.h normalization.h parameter.h pooling.h visitor.h
          attention.h checkpointed.h lora.h residual_stream.h rotary.h upsampling.h data_parallel.h moving_average.h
          fused_batch_norm.h call_forward.h forward_table.h
  USES core)
