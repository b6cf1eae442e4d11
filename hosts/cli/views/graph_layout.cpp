#include "views/graph_layout.h"

#include <algorithm>
#include <climits>
#include <map>
#include <optional>

namespace blocq::cli {
namespace {

constexpr std::size_t kWidestRow = 4;
constexpr int kFewestRows = 6;
constexpr int kMostRows = 10;
constexpr int kMargin = 6;

using Lists = std::vector<std::vector<int>>;

// A place in a row: for a node's box, or for its result passing by on the way to a later row.
struct Slot {
  int node = 0;
  bool is_box = false;
  std::optional<int> wanted_x;
  int x = 0;

  int half_width() const { return kMargin + (is_box ? kBoxWidth / 2 : 0); }
};
using Slots = std::vector<Slot>;

// Orders a row by where its slots want to be and pushes them apart, with the boxes moved least on average.
void spread(Slots& row) {
  std::ranges::stable_sort(row, {}, [](const Slot& slot) { return slot.wanted_x.value_or(INT_MAX); });
  int displacement = 0;
  int boxes = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    Slot& slot = row[i];
    const int leftmost =
        i == 0 ? slot.wanted_x.value_or(0) : row[i - 1].x + row[i - 1].half_width() + slot.half_width();
    slot.x = std::max(leftmost, slot.wanted_x.value_or(leftmost));
    if (!slot.is_box || !slot.wanted_x) continue;
    displacement += slot.x - *slot.wanted_x;
    ++boxes;
  }
  for (Slot& slot : row) slot.x -= displacement / std::max(boxes, 1);
}

class Layout {
 public:
  explicit Layout(const Lists& inputs) : inputs_(inputs), consumers_(inputs.size()), row_of_(inputs.size()) {
    for (int node = 0; node < std::ssize(inputs); ++node) {
      for (const int input : inputs[node]) consumers_[input].push_back(node);
    }
    assign_rows();
  }

  std::vector<Panel> panels() const {
    const std::vector<int> crossing = results_crossing();
    const int count = static_cast<int>(rows_.size());
    std::vector<Panel> result;
    for (int begin = 0, end = 0; begin < count; begin = end) {
      end = std::min(begin + kMostRows, count);
      for (int cut = end - 1; end < count && cut >= begin + kFewestRows; --cut) {
        if (crossing[cut] < crossing[end]) end = cut;
      }
      result.push_back(panel(begin, end));
    }
    return result;
  }

 private:
  // Each node goes as low as its consumers allow, which keeps side inputs next to their use.
  void assign_rows() {
    const int count = static_cast<int>(inputs_.size());
    for (int node = 0; node < count; ++node) {
      for (const int input : inputs_[node]) row_of_[node] = std::max(row_of_[node], row_of_[input] + 1);
    }
    std::map<int, std::vector<int>> rows;
    std::map<int, int> open_row_above;
    for (int node = count - 1; node >= 0; --node) {
      int lowest = consumers_[node].empty() ? row_of_[node] : INT_MAX;
      for (const int consumer : consumers_[node]) lowest = std::min(lowest, row_of_[consumer] - 1);
      int& row = open_row_above.try_emplace(lowest, lowest).first->second;
      while (rows[row].size() == kWidestRow) --row;
      rows[row].insert(rows[row].begin(), node);
      row_of_[node] = row;
    }
    for (const auto& [number, nodes] : rows) {
      for (const int node : nodes) row_of_[node] = static_cast<int>(rows_.size());
      rows_.push_back(nodes);
    }
  }

  // The row of the node's last consumer before row `end`, or its own.
  int last_use(int node, int end) const {
    int last = row_of_[node];
    for (const int consumer : consumers_[node]) {
      if (row_of_[consumer] < end) last = std::max(last, row_of_[consumer]);
    }
    return last;
  }

  // For each row, how many results a cut above it would sever.
  std::vector<int> results_crossing() const {
    std::vector<int> crossing(rows_.size() + 1);
    for (int node = 0; node < std::ssize(inputs_); ++node) {
      ++crossing[row_of_[node] + 1];
      --crossing[last_use(node, INT_MAX) + 1];
    }
    for (std::size_t row = 1; row < crossing.size(); ++row) crossing[row] += crossing[row - 1];
    return crossing;
  }

  bool feeds(const Slot& above, const Slot& slot) const {
    return slot.is_box ? std::ranges::count(inputs_[slot.node], above.node) > 0 : above.node == slot.node;
  }

  // Under the boxes that feed it or, failing those, under the lines.
  std::optional<int> wanted_x(const Slot& slot, const Slots& above) const {
    for (const bool boxes : {true, false}) {
      int sum = 0;
      int count = 0;
      for (const Slot& source : above) {
        if (source.is_box != boxes || !feeds(source, slot)) continue;
        sum += source.x;
        ++count;
      }
      if (count > 0) return sum / count;
    }
    return std::nullopt;
  }

  Slots place_row(int row, int end, const Slots& above) const {
    Slots slots;
    for (const int node : rows_[row]) slots.push_back({node, true});
    for (const Slot& source : above) {
      if (last_use(source.node, end) > row) slots.push_back({source.node, false});
    }
    for (Slot& slot : slots) slot.wanted_x = wanted_x(slot, above);
    spread(slots);
    return slots;
  }

  std::vector<int> outside(std::vector<int> nodes, int begin, int end) const {
    std::erase_if(nodes, [&](int node) { return row_of_[node] >= begin && row_of_[node] < end; });
    return nodes;
  }

  Panel panel(int begin, int end) const {
    std::vector<Slots> rows(1);
    int left = INT_MAX;
    int right = INT_MIN;
    for (int row = begin; row < end; ++row) {
      rows.push_back(place_row(row, end, rows.back()));
      left = std::min(left, rows.back().front().x - rows.back().front().half_width());
      right = std::max(right, rows.back().back().x + rows.back().back().half_width());
    }
    Panel result{.width = right - left, .height = kRowGap};
    for (std::size_t row = 1; row < rows.size(); ++row) {
      for (const Slot& slot : rows[row]) {
        const Point top{slot.x - left, result.height};
        for (const Slot& source : rows[row - 1]) {
          if (feeds(source, slot))
            result.lines.push_back({{source.x - left, top.y - kRowGap}, top, slot.is_box});
        }
        if (slot.is_box) {
          result.boxes.push_back({slot.node, top, outside(inputs_[slot.node], begin, end),
                                  outside(consumers_[slot.node], begin, end)});
        } else {
          result.lines.push_back({top, {top.x, top.y + kBoxHeight}});
        }
      }
      result.height += kBoxHeight + kRowGap;
    }
    return result;
  }

  const Lists& inputs_;
  Lists consumers_;
  std::vector<int> row_of_;
  Lists rows_;
};

}  // namespace

std::vector<Panel> lay_out(const Lists& inputs) { return Layout(inputs).panels(); }

}  // namespace blocq::cli
