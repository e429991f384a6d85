# A new architecture, metric or task needs only its file and its line in that folder's list.
file(GLOB records CONFIGURE_DEPENDS architectures/*.cpp metrics/*.cpp tasks/*.cpp)

ramet_add_layer(train
  SOURCES
    ${records}
    config/container_types.cpp config/json.cpp config/json_text.cpp config/registry.cpp config/scalar_types.cpp
    config/sources.cpp config/suggestion.cpp
    experiment/batch_partition.cpp experiment/capture.cpp experiment/config_reference.cpp experiment/devices.cpp
    experiment/earlier_runs.cpp experiment/experiment.cpp experiment/experiment_data.cpp
    experiment/experiment_modules.cpp experiment/freeze.cpp experiment/held_out.cpp
    experiment/lora.cpp experiment/model_changes.cpp experiment/resume.cpp experiment/run_config.cpp
    experiment/run_modules.cpp experiment/sample_layout.cpp experiment/scoring.cpp experiment/virtual_replicas.cpp
    experiment/weights.cpp
    experiment/adapter.cpp hugging_face/adapter_config.cpp serving/peft_export.cpp
    run/export_history.cpp serving/peft_base.cpp
    hub/address.cpp hub/cache.cpp hub/client.cpp hub/download.cpp hub/hub.cpp hub/listing.cpp hub/model_path.cpp
    hub/settings.cpp
    hugging_face/chat.cpp
    hugging_face/module_names.cpp
    hugging_face/files.cpp hugging_face/folder.cpp hugging_face/kept.cpp hugging_face/tokenizer_settings.cpp
    experiment/head.cpp hugging_face/image_processor.cpp hugging_face/labels.cpp serving/classifier_export.cpp
    hugging_face/sentence_model.cpp
    loop/ema.cpp loop/fitting.cpp loop/footprint.cpp loop/moving_average.cpp loop/part_sums.cpp loop/replica.cpp
    loop/replica_step.cpp loop/replica_validation.cpp loop/step_graph.cpp loop/task_checks.cpp loop/team.cpp
    loop/trainer.cpp loop/update_group.cpp
    loop/heaviest_batch.cpp
    loop/replica_gathering.cpp
    measure/benchmark.cpp measure/profile.cpp
    measure/device_check/device_check.cpp measure/device_check/ops.cpp measure/device_check/training.cpp
    measure/device_check/transfers.cpp
    run/checkpoint.cpp run/export_metadata.cpp run/folder_kind.cpp run/loading.cpp run/machine_memory.cpp
    run/metrics_log.cpp run/preprocessing.cpp run/run_claim.cpp run/run_folder.cpp run/run_log.cpp run/sample_record.cpp
    run/frozen_files.cpp
    experiment/frozen_base.cpp run/compressed_weights.cpp
    run/saved_checkpoints.cpp run/scores.cpp
    serving/export.cpp serving/hugging_face_export.cpp serving/inputs.cpp serving/model_folder.cpp
    serving/onnx_export.cpp serving/prediction.cpp serving/prediction_table.cpp serving/run.cpp
    serving/raw_categories.cpp serving/raw_dates.cpp serving/raw_inputs.cpp serving/raw_numbers.cpp serving/raw_words.cpp
    serving/trained_model.cpp
    serving/text_output.cpp types/row_keys.cpp
    serving/gguf_export.cpp serving/gguf_text.cpp
    serving/completions.cpp serving/text_model.cpp serving/text_weights.cpp
    types/data_text_table.cpp
    types/shape_layers.cpp types/table_windows.cpp types/transformer_layers.cpp
    experiment/held_out_groups.cpp types/splits.cpp
    sweep/folder.cpp sweep/plan.cpp sweep/ranking.cpp sweep/search.cpp
    types/recurrent_layers.cpp
    types/class_weights.cpp
    types/data.cpp types/data_arrays.cpp types/data_csv.cpp types/data_images.cpp types/data_jsonl.cpp
    types/data_text.cpp types/layers.cpp types/losses.cpp types/muon.cpp types/norm_layers.cpp types/optimizers.cpp
    types/schedules.cpp types/spatial_layers.cpp types/table_warm_start.cpp types/text_encoding.cpp types/warm_start.cpp
    types/table_features.cpp
    serving/mask_writer.cpp types/image_augment.cpp types/image_targets.cpp
  HEADERS
    architecture.h config/json.h config/options.h config/registry.h loss.h metric.h model_builder.h optimizer_options.h
    preprocessing.h run.h task.h types.h
  USES core nn optim models io onnx data
  LIBRARIES nlohmann_json::nlohmann_json)

# No inner loop lives here, and optimising harder only lengthens the build.
target_compile_options(ramet_train PRIVATE $<$<CONFIG:Release>:-O1>)
# These set a run up, and -Og is the level that compiles fastest.
file(GLOB setting_up architectures/*.cpp experiment/*.cpp hub/*.cpp hugging_face/*.cpp sweep/*.cpp types/*.cpp)
set_source_files_properties(${setting_up} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Og>)
