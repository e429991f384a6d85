// Loads a run with its preprocessing, and predicts:
//   predict runs/penguins new.csv

#include <ramet/train/run.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw ramet::InputError("expected a run and an input");
  const ramet::train::Run run = ramet::train::open_run(argv[1]);
  const ramet::train::Predictions predictions = run.predict(argv[2]);
  std::cout.precision(9);
  for (int64_t sample = 0; const std::string& key : predictions.keys) {
    std::cout << key;
    if (!predictions.labels.empty()) std::cout << '\t' << predictions.labels[sample];
    for (const ramet::Tensor& numbers : {predictions.probabilities, predictions.values}) {
      if (!numbers.defined()) continue;
      for (const double number : numbers[sample].to_vector<double>()) std::cout << '\t' << number;
    }
    std::cout << '\n';
    ++sample;
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
