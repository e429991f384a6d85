#include <ramet/cli/run.h>

int main(int argc, char** argv) { return ramet::cli::run(argc, argv); }
