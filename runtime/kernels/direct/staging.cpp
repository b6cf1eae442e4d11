#include "runtime/kernels/direct/staging.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace blocq::own {

Staging::Staging(const LayerShape& shape, const Microkernel& micro, Arithmetic arithmetic, bool whole_steps)
    : shape_(shape), staged_(shape.volume), micro_(micro), arithmetic_(arithmetic) {
  for (WindowAxis* axis : {&staged_.depth, &staged_.height, &staged_.width}) {
    const std::int64_t size = std::max(axis->pad_begin + axis->input, axis->extent());
    padded_ |= size != axis->input;
    axis->input = size;
    axis->pad_begin = axis->pad_end = 0;
  }
  widens_by_band_ = arithmetic == Arithmetic::Widened && !padded_ && shape.groups == 1 &&
                    staged_.input_pixels() == staged_.output_pixels();
  // A last step that is not whole reads past its run, which the caller's memory may not allow.
  needed_ = !widens_by_band_ && (padded_ || arithmetic == Arithmetic::Widened || !whole_steps);
}

std::size_t Staging::bytes() const {
  if (!needed_) return 0;
  const std::int64_t count = element_count(
      {shape_.batch, staged_.depth.input, staged_.height.input, staged_.width.input, shape_.inputs});
  return round_up<std::size_t>(count * element_bytes(arithmetic_) + kStepBytes, kCacheLine);
}

void Staging::convert(const std::uint8_t* input, std::int64_t count, std::uint8_t zero_point,
                      std::byte* output) const {
  if (arithmetic_ == Arithmetic::Widened) {
    micro_.widen(input, count, zero_point, reinterpret_cast<std::int16_t*>(output));
  } else {
    std::memcpy(output, input, count);
  }
}

void Staging::widen_band(const std::uint8_t* input, std::uint8_t zero_point, Range rows,
                         std::byte* output) const {
  convert(input + rows.begin * shape_.inputs, rows.size() * shape_.inputs, zero_point, output);
}

void Staging::stage_line(const std::uint8_t* input, std::uint8_t zero_point, std::int64_t line,
                         std::byte* output) const {
  const Volume& volume = shape_.volume;
  const int padding = arithmetic_ == Arithmetic::Widened ? 0 : zero_point;
  const std::int64_t y = line % staged_.height.input - volume.height.pad_begin;
  const std::int64_t z = line / staged_.height.input % staged_.depth.input - volume.depth.pad_begin;
  const std::int64_t image = line / staged_.height.input / staged_.depth.input;
  const std::int64_t line_bytes = staged_.width.input * pixel_bytes();
  if (y < 0 || y >= volume.height.input || z < 0 || z >= volume.depth.input) {
    std::memset(output, padding, line_bytes);
    return;
  }
  const std::int64_t count = volume.width.input * shape_.inputs;
  const std::int64_t begin = volume.width.pad_begin * pixel_bytes();
  const std::int64_t end = begin + volume.width.input * pixel_bytes();
  std::memset(output, padding, begin);
  convert(input + ((image * volume.depth.input + z) * volume.height.input + y) * count, count, zero_point,
          output + begin);
  std::memset(output + end, padding, line_bytes - end);
}

const std::byte* Staging::stage(const std::uint8_t* input, std::uint8_t zero_point,
                                std::byte* scratch) const {
  if (!needed_) return reinterpret_cast<const std::byte*>(input);
  constexpr std::int64_t kBytesWorthAThread = 1 << 14;
  if (padded_) {
    const std::int64_t line_bytes = staged_.width.input * pixel_bytes();
    parallel_for(shape_.batch * staged_.depth.input * staged_.height.input, kBytesWorthAThread / line_bytes,
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t line = begin; line < end; ++line)
                     stage_line(input, zero_point, line, scratch + line * line_bytes);
                 });
  } else {
    parallel_for(shape_.batch * staged_.input_pixels() * shape_.inputs, kBytesWorthAThread,
                 [&](std::int64_t begin, std::int64_t end) {
                   convert(input + begin, end - begin, zero_point,
                           scratch + begin * element_bytes(arithmetic_));
                 });
  }
  return scratch;
}

}  // namespace blocq::own
