ramet_add_layer(optim
  SOURCES
    adagrad.cpp adam.cpp clip.cpp gradient_exchange.cpp muon.cpp newton_schulz.cpp optimizer.cpp parameter_state.cpp
    rmsprop.cpp rule_optimizer.cpp schedule.cpp sgd.cpp sharded_optimizer.cpp shards.cpp
  HEADERS
    adagrad.h adam.h clip.h muon.h optim.h optimizer.h rmsprop.h rule_optimizer.h schedule.h sgd.h
    sharded_optimizer.h
  USES core)

# The inner loops are in the core, and optimising harder only lengthens the build.
target_compile_options(ramet_optim PRIVATE $<$<CONFIG:Release>:-O2>)
