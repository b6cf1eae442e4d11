#include "runtime/kernels/winograd/winograd.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/memory.h"
#include "runtime/kernels/layer/cost.h"
#include "runtime/kernels/layer/layer_step.h"
#include "runtime/kernels/layer/shared_tasks.h"
#include "runtime/kernels/layer/thread_grid.h"
#include "runtime/kernels/winograd/winograd_weights.h"
#include "runtime/micro/gemm_block.h"
#include "runtime/micro/microkernel.h"

namespace blocq::own {
namespace {

constexpr std::int64_t kMostPoints = 36;
constexpr std::int64_t kMostBatchTiles = 54;
// The pixels of a line that go to the epilogue together.
constexpr std::int64_t kChunkPixels = 16;

// How a layer is cut into Winograd tiles: squares of 2 x 2 or 4 x 4 output pixels. A tile's input is
// transformed into (tile + 2)^2 points. For a batch of tiles and a block of columns, each point is then one
// matrix product, with a row for each tile.
struct Tiling {
  Tiling(const LayerShape& shape, const Microkernel& micro, int tile)
      : micro(micro),
        tile(tile),
        points(std::int64_t{tile + 2} * (tile + 2)),
        across(divide_up(shape.volume.width.output, tile)),
        down(divide_up(shape.volume.height.output, tile)),
        count(shape.batch * across * down),
        inputs(shape.inputs),
        blocks(divide_up(shape.outputs, kBlockColumns)),
        point_bytes(inputs * kBlockColumns * 2) {}

  bool stay_cached(std::int64_t some_blocks) const {
    return some_blocks * points * point_bytes <= cost::kCacheBudget;
  }

  std::int64_t batches(std::int64_t tiles, std::int64_t some_blocks) const {
    const std::int64_t tile_bytes = points * (2 * inputs + 4 * kBlockColumns);
    return divide_up(
        tiles, stay_cached(some_blocks)
                   ? 12
                   : std::clamp<std::int64_t>(2 * cost::kCacheBudget / tile_bytes, 18, kMostBatchTiles));
  }

  double cycles(std::int64_t tiles, std::int64_t some_blocks) const {
    const double products = static_cast<double>(tiles * points * some_blocks * kBlockPanels * inputs) / 2 *
                            micro.cycles_of(Arithmetic::Widened);
    const double fetching = cost::fetch_cycles((stay_cached(some_blocks) ? 1 : batches(tiles, some_blocks)) *
                                               some_blocks * points * point_bytes);
    const double input_transform = static_cast<double>(points * inputs) / 5;
    const double output_transform = static_cast<double>(points) * 6 + tile * tile * micro.finish_cycles;
    return cost::overlapped(products, fetching) +
           static_cast<double>(tiles) *
               (input_transform + static_cast<double>(some_blocks * kBlockPanels) * output_transform);
  }

  const Microkernel& micro;
  int tile;
  std::int64_t points;
  std::int64_t across;
  std::int64_t down;
  std::int64_t count;
  std::int64_t inputs;
  std::int64_t blocks;
  /// The size of one block's weights at one point.
  std::int64_t point_bytes;
};

class WinogradStep final : public LayerStep {
 public:
  WinogradStep(const Layer& layer, int tile, std::shared_ptr<const WinogradWeights> weights)
      : LayerStep(layer, str("OIHW4o", layer.inputs / 2, "i16o2i")),
        tiling_(layer, layer.micro, tile),
        weights_(std::move(weights)),
        grid_(ThreadGrid::cheapest(
            threads_for(layer, tiling_.cycles(tiling_.count, tiling_.blocks)), tiling_.count, tiling_.blocks,
            [&](std::int64_t tiles, std::int64_t blocks) {
              const std::int64_t bytes = tiles * tile * tile * (layer.inputs + blocks * kBlockColumns);
              return tiling_.cycles(tiles, blocks) +
                     (blocks < tiling_.blocks ? cost::exchange_cycles(bytes / 2) : 0);
            })),
        tile_stride_(round_up(layer.inputs, 32)) {
    correct_for_data_zero_point(layer, weights_->sums);
    const std::int64_t tiles = divide_up(tiling_.count, grid_.row_parts);
    batch_tiles_ = divide_up(tiles, tiling_.batches(tiles, divide_up(tiling_.blocks, grid_.column_parts)));
    // The points of a tile lie an odd number of cache lines apart, so that they do not compete for one set of
    // the cache.
    input_point_stride_ = (batch_tiles_ * tile_stride_) | 32;
    sum_point_stride_ = batch_tiles_ * kBlockColumns + 16;
  }

  std::size_t thread_scratch_bytes() const override {
    return tiling_.points * (4 * sum_point_stride_ + 2 * input_point_stride_) + shape_.inputs;
  }

  void run(const StepArguments& arguments) const override {
    const std::int64_t part_blocks = divide_up(tiling_.blocks, grid_.column_parts);
    SharedTasks tasks(grid_.parts(),
                      divide_up(divide_up(tiling_.count, grid_.row_parts), batch_tiles_) * part_blocks);
    parallel_parts(grid_.parts(), [&](int part) {
      auto* sums = arguments.scratch_of_part<std::int32_t>(part);
      auto* inputs = reinterpret_cast<std::int16_t*>(sums + tiling_.points * sum_point_stride_);
      auto* padding = reinterpret_cast<std::uint8_t*>(inputs + tiling_.points * input_point_stride_);
      std::memset(padding, data_zero_point(arguments), shape_.inputs);
      std::int64_t transformed_batch = -1;
      while (const std::optional<SharedTasks::Task> task = tasks.next(part)) {
        const Range tiles = grid_.rows(task->part, tiling_.count);
        const Range blocks = grid_.columns(task->part, tiling_.blocks);
        const std::int64_t first = tiles.begin + task->index / part_blocks * batch_tiles_;
        const std::int64_t block = blocks.begin + task->index % part_blocks;
        const Range batch{first, std::min(first + batch_tiles_, tiles.end)};
        if (batch.size() <= 0 || block >= blocks.end) continue;
        if (std::exchange(transformed_batch, first) != first) {
          for (std::int64_t tile = first; tile < batch.end; ++tile)
            read_tile(data(arguments), padding, tile, inputs + (tile - first) * tile_stride_);
        }
        multiply_points(inputs, batch.size(), block, block + 1 < blocks.end ? block + 1 : blocks.begin, sums);
        write_tiles(arguments, sums, batch, block);
      }
    });
  }

 private:
  struct Place {
    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
  };

  Place place_of(std::int64_t tile) const {
    const std::int64_t line = tile / tiling_.across;
    return {line / tiling_.down, line % tiling_.down * tiling_.tile, tile % tiling_.across * tiling_.tile};
  }

  std::int64_t columns_of(std::int64_t block) const {
    return std::min(kBlockColumns, shape_.outputs - block * kBlockColumns);
  }

  void read_tile(const std::uint8_t* input, const std::uint8_t* padding, std::int64_t tile,
                 std::int16_t* points) const {
    const WindowAxis& height = shape_.volume.height;
    const WindowAxis& width = shape_.volume.width;
    const Place place = place_of(tile);
    const std::int64_t top = height.start(place.y);
    const std::int64_t left = width.start(place.x);
    std::array<const std::uint8_t*, kMostPoints> pixels;
    auto pixel = pixels.begin();
    for (std::int64_t y = top; y < top + tiling_.tile + 2; ++y) {
      for (std::int64_t x = left; x < left + tiling_.tile + 2; ++x) {
        const bool inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
        *pixel++ =
            inside ? input + ((place.image * height.input + y) * width.input + x) * shape_.inputs : padding;
      }
    }
    micro_.transform_input(tiling_.tile, pixels.data(), shape_.inputs, points, input_point_stride_);
  }

  void multiply_points(const std::int16_t* inputs, std::int64_t tiles, std::int64_t block,
                       std::int64_t next_block, std::int32_t* sums) const {
    static constexpr std::array<std::int64_t, 1> kOneRun = {0};
    std::array<const std::byte*, kMostBatchTiles> rows;
    GemmBlock product{.rows = {rows.data(), static_cast<std::size_t>(tiles)},
                      .run_offsets = kOneRun,
                      .steps_per_run = shape_.inputs / 2,
                      .panels = divide_up(columns_of(block), kPanelColumns),
                      .ends_in_half_panel = fills_half_a_last_panel(columns_of(block)),
                      .panel_stride = tiling_.point_bytes / kBlockPanels,
                      .sums_stride = kBlockColumns};
    const auto weights_at = [&](std::int64_t some_block, std::int64_t point) {
      return weights_->panels.data<std::byte>() + (some_block * tiling_.points + point) * tiling_.point_bytes;
    };
    for (std::int64_t point = 0; point < tiling_.points; ++point) {
      for (std::int64_t tile = 0; tile < tiles; ++tile) {
        rows[tile] =
            reinterpret_cast<const std::byte*>(inputs + point * input_point_stride_ + tile * tile_stride_);
      }
      product.weights = weights_at(block, point);
      product.upcoming = {
          point + 1 < tiling_.points ? weights_at(block, point + 1) : weights_at(next_block, 0),
          static_cast<std::size_t>(tiling_.point_bytes)};
      product.sums = sums + point * sum_point_stride_;
      micro_.multiply(Arithmetic::Widened, product);
    }
  }

  void write_tiles(const StepArguments& arguments, const std::int32_t* points, Range tiles,
                   std::int64_t block) const {
    constexpr std::int64_t kLineStride = kChunkPixels * kBlockColumns;
    alignas(kCacheLine) std::array<std::int32_t, 4 * kLineStride + kColumnSlack> chunk;
    const SumScaling sum_scaling = scaling(arguments);
    const std::int64_t height = shape_.volume.height.output;
    const std::int64_t width = shape_.volume.width.output;
    for (std::int64_t first = tiles.begin; first < tiles.end;) {
      const Place place = place_of(first);
      const std::int64_t count =
          std::min({kChunkPixels / tiling_.tile, tiles.end - first, tiling_.across - place.x / tiling_.tile});
      for (std::int64_t i = 0; i < count; ++i, ++first) {
        micro_.transform_output(tiling_.tile, points + (first - tiles.begin) * kBlockColumns,
                                sum_point_stride_, columns_of(block),
                                &chunk[i * tiling_.tile * kBlockColumns], kLineStride);
      }
      for (std::int64_t line = 0; line < tiling_.tile && place.y + line < height; ++line) {
        finish(arguments, sum_scaling,
               {.values = &chunk[line * kLineStride],
                .stride = kBlockColumns,
                .first_row = (place.image * height + place.y + line) * width + place.x,
                .rows = std::min(count * tiling_.tile, width - place.x),
                .first_column = block * kBlockColumns,
                .columns = columns_of(block)});
      }
    }
  }

  Tiling tiling_;
  std::shared_ptr<const WinogradWeights> weights_;
  ThreadGrid grid_;
  std::int64_t tile_stride_;
  std::int64_t batch_tiles_ = 0;
  std::int64_t input_point_stride_ = 0;
  std::int64_t sum_point_stride_ = 0;
};

bool suits_winograd(const LayerShape& shape) {
  const auto three_taps = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return shape.groups == 1 && shape.inputs % 16 == 0 && shape.volume.is_flat() &&
         three_taps(shape.volume.height) && three_taps(shape.volume.width);
}

double winograd_cycles(const LayerShape& shape, const Microkernel& micro, int tile) {
  const Tiling tiling(shape, micro, tile);
  const double filled = static_cast<double>(round_up(shape.outputs, kPanelColumns)) /
                        static_cast<double>(tiling.blocks * kBlockColumns);
  return tiling.cycles(tiling.count, tiling.blocks) * (0.1 + 0.9 * filled);
}

std::unique_ptr<Step> make_winograd_step(const Layer& layer, int tile) {
  std::shared_ptr<const WinogradWeights> weights = winograd_weights(layer, tile);
  return weights->panels.defined() ? std::make_unique<WinogradStep>(layer, tile, std::move(weights))
                                   : nullptr;
}

}  // namespace

Driver winograd_driver(int tile) {
  return {str("winograd", tile, 'x', tile),
          [=](const Layer& layer, double /*to_beat*/) {
            return suits_winograd(layer) ? std::optional(winograd_cycles(layer, layer.micro, tile))
                                         : std::nullopt;
          },
          [=](const Layer& layer) { return make_winograd_step(layer, tile); }};
}

}  // namespace blocq::own
