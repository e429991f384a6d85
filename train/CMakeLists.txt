ramet_add_layer(
  train
  SOURCES benchmark.cpp
          breakdown.cpp
          checkpoint.cpp
          config/container_types.cpp
          config/json.cpp
          config/json_text.cpp
          config/registry.cpp
          config/scalar_types.cpp
          config/sources.cpp
          config/suggestion.cpp
          config_reference.cpp
          device_check/device_check.cpp
          device_check/ops.cpp
          device_check/training.cpp
          device_check/transfers.cpp
          devices.cpp
          ema.cpp
          exact_match.cpp
          experiment.cpp
          export.cpp
          export_metadata.cpp
          freeze.cpp
          held_out.cpp
          hugging_face/architecture.cpp
          hugging_face/as_checkpoint.cpp
          hugging_face/files.cpp
          hugging_face/folder.cpp
          hugging_face/kept.cpp
          hugging_face/tokenizer_settings.cpp
          hugging_face/writer.cpp
          loading.cpp
          lora.cpp
          machine_memory.cpp
          metrics.cpp
          metrics_log.cpp
          model_builder.cpp
          onnx_export.cpp
          output_meaning.cpp
          prediction.cpp
          preprocessing.cpp
          profile.cpp
          replica.cpp
          resume.cpp
          run_claim.cpp
          run_config.cpp
          run_folder.cpp
          run_log.cpp
          sample_record.cpp
          saved_checkpoints.cpp
          step_graph.cpp
          team.cpp
          trained_model.cpp
          trainer.cpp
          types/data.cpp
          types/data_arrays.cpp
          types/data_csv.cpp
          types/data_images.cpp
          types/data_jsonl.cpp
          types/data_text.cpp
          types/layers.cpp
          types/llama.cpp
          types/losses.cpp
          types/models.cpp
          types/norm_layers.cpp
          types/optimizers.cpp
          types/schedules.cpp
          types/spatial_layers.cpp
          types/table_warm_start.cpp
          warm_start.cpp
          weights.cpp
  HEADERS config/json.h config/options.h config/registry.h loss.h model_builder.h preprocessing.h types.h
  USES core nn optim models io onnx data
  LIBRARIES nlohmann_json::nlohmann_json)

# No inner loop lives here, and optimising harder only lengthens the build.
target_compile_options(ramet_train PRIVATE $<$<CONFIG:Release>:-O1>)
