ramet_add_layer(
  cli
  SOURCES arguments.cpp
          commands/bench.cpp
          commands/chat.cpp
          commands/check.cpp
          commands/completion.cpp
          commands/devices.cpp
          commands/eval.cpp
          commands/export.cpp
          commands/generate.cpp
          commands/init.cpp
          commands/inspect.cpp
          commands/predict.cpp
          commands/report.cpp
          commands/schema.cpp
          commands/sweep.cpp
          commands/train.cpp
          data_text.cpp
          downloads.cpp
          generating.cpp
          profile_report.cpp
          progress.cpp
          progress_bar.cpp
          report/axis.cpp
          report/charts.cpp
          report/configs.cpp
          report/confusion.cpp
          report/history.cpp
          report/log_lines.cpp
          report/page.cpp report/plots.cpp
          run.cpp
          run_argument.cpp
          sample_text.cpp
          signals.cpp
          sweep/child.cpp
          sweep/runner.cpp
          sweep/summary.cpp
          templates.cpp
          templates/image_data.cpp
          templates/table_recipe.cpp
          templates/chat.cpp
          templates/classify.cpp
          templates/embed.cpp
          templates/series.cpp
          templates/text_data.cpp
          templates/pretrained_image.cpp
          text.cpp
  HEADERS run.h
  USES train
  LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(ramet_cli PRIVATE RAMET_VERSION="${PROJECT_VERSION}")
# Only a report has much to read, and -Og is the level that compiles fastest.
target_compile_options(ramet_cli PRIVATE $<$<CONFIG:Release>:-Og>)
file(GLOB report report/*.cpp)
set_source_files_properties(${report} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

add_executable(ramet_program main.cpp)
ramet_configure_target(ramet_program)
set_target_properties(ramet_program PROPERTIES OUTPUT_NAME ramet)
target_link_libraries(ramet_program PRIVATE ramet::cli)
