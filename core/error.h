#pragma once

#include <stdexcept>

namespace ramet {

/// The base of every exception that Ramet throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A config, a file or a command line is wrong. The CLI exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A device could not supply the memory that was asked for.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace ramet
