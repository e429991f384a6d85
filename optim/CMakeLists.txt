ramet_add_layer(optim
  SOURCES
    adagrad.cpp adam.cpp clip.cpp optimizer.cpp parameter_state.cpp rmsprop.cpp schedule.cpp sgd.cpp
  HEADERS adagrad.h adam.h clip.h optim.h optimizer.h rmsprop.h schedule.h sgd.h
  USES core)
