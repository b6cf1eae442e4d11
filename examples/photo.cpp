#include "photo.h"

#include <cstdio>
#include <fstream>
#include <iterator>
#include <stdexcept>

// libjpeg needs <cstdio> first.
#include <jpeglib.h>
#include <png.h>

namespace {

Photo decode_png(const std::string& file) {
  png_image image{.version = PNG_IMAGE_VERSION};
  if (png_image_begin_read_from_memory(&image, file.data(), file.size()) == 0)
    throw std::runtime_error(image.message);
  image.format = PNG_FORMAT_RGB;
  Photo photo{static_cast<int>(image.width), static_cast<int>(image.height), {}};
  photo.pixels.resize(std::size_t{3} * image.width * image.height);
  if (png_image_finish_read(&image, nullptr, photo.pixels.data(), 0, nullptr) == 0)
    throw std::runtime_error(image.message);
  return photo;
}

// On a damaged file, libjpeg prints the cause and exits.
Photo decode_jpeg(const std::string& file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&jpeg, TRUE);
  jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  Photo photo{static_cast<int>(jpeg.output_width), static_cast<int>(jpeg.output_height), {}};
  const std::size_t row_size = std::size_t{3} * jpeg.output_width;
  photo.pixels.resize(row_size * jpeg.output_height);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &photo.pixels[row_size * jpeg.output_scanline];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_destroy_decompress(&jpeg);
  return photo;
}

}  // namespace

Photo read_photo(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot open " + path);
  const std::string file(std::istreambuf_iterator<char>(stream), {});
  if (file.starts_with("\x89PNG")) return decode_png(file);
  if (file.starts_with("\xff\xd8")) return decode_jpeg(file);
  throw std::runtime_error(path + " is neither PNG nor JPEG");
}
