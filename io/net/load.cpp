#include <ramet/io/files/part_library.h>
#include <ramet/io/net/net.h>

namespace ramet::io {

Net& net() {
  static Net* const loaded = reinterpret_cast<StartNet>(load_part(
      "libramet_net.so", kStartNetSymbol, "downloads need a Ramet that was built with libcurl and OpenSSL"))(
      (library_folder() / "ramet" / "cacert.pem").c_str());
  return *loaded;
}

}  // namespace ramet::io
