ramet_add_layer(optim
  SOURCES
    adagrad.cpp adam.cpp clip.cpp muon.cpp newton_schulz.cpp optimizer.cpp parameter_state.cpp rmsprop.cpp
    rule_optimizer.cpp schedule.cpp sgd.cpp
  HEADERS adagrad.h adam.h clip.h muon.h optim.h optimizer.h rmsprop.h rule_optimizer.h schedule.h sgd.h
  USES core)
