#include "import/file/file_kind.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace blocq {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view kind;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the file that it stands for"},
    {0, "/annex/objects/", "a git-annex pointer; `git annex get` fetches the file that it stands for"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch, Keras or .npz file; unpack it or export to ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "BZh", "a bzip2 archive; unpack it first"},
    {0, "\xfd\x37zXZ", "an xz archive; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "a zstd archive; unpack it first"},
    {0, "7z\xbc\xaf", "a 7-Zip archive; unpack it first"},
    {0, "Rar!", "a RAR archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "a model in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
    {4, "ET12", "an ExecuTorch program; export the model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; convert it to ONNX"},
    {0, "GGUF", "a GGUF model; export it to ONNX"},
    {8, "{\"", "a safetensors file, which holds only weights; export the model to ONNX"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\x03", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\x05", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
    {0, "\177ELF", "a program or a shared library"},
    {0, "\0\0\0\0\0\0\0\0"sv, "a run of zeros, such as a download that never arrived"},
});

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view guess_text_kind(std::string_view head) {
  if (std::ranges::any_of(head, [](unsigned char c) { return c < 0x20 && std::isspace(c) == 0; })) return {};
  std::string text(head);
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (contains(text, "<html") || contains(text, "<!doctype html"))
    return "a web page (HTML); download the file itself, not the page that shows it";
  if (contains(text, "<net ")) return "an OpenVINO model; use the ONNX file that it was made from";
  if (contains(text, "ir_version")) return "a model saved as text; save it in ONNX's binary format";
  if (text.starts_with('<')) return "an XML file";
  return text.starts_with('{') ? "a JSON file" : "a text file";
}

}  // namespace

std::string_view guess_file_kind(std::span<const std::byte> bytes) {
  const std::string_view head(reinterpret_cast<const char*>(bytes.data()),
                              std::min<std::size_t>(bytes.size(), 1024));
  for (const auto& [offset, magic, kind] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(magic)) return kind;
  }
  if (const std::string_view kind = guess_text_kind(head); !kind.empty()) return kind;
  // Both are protobuf files too: a graph starts with a node, a SavedModel with its version and a graph.
  if ((head.starts_with('\x0a') && (contains(head, "Placeholder") || contains(head, "dtype"))) ||
      (head.starts_with("\x08\x01\x12") && contains(head, "dtype"))) {
    return "a TensorFlow model; convert it to ONNX";
  }
  return {};
}

}  // namespace blocq
