#pragma once

#include <vector>

// Lays a graph out in rows from top to bottom. Networks are long and thin, so the rows are cut into panels
// that a page can set side by side, like the columns of a newspaper.
namespace blocq::cli {

inline constexpr int kBoxWidth = 200;
inline constexpr int kBoxHeight = 58;
/// Between rows, and above and below a panel.
inline constexpr int kRowGap = 20;

struct Point {
  int x = 0;
  int y = 0;
};

struct Box {
  int node = 0;
  /// The middle of its top side.
  Point top;
  /// Its neighbours in other panels, to which no line is drawn.
  std::vector<int> far_inputs;
  std::vector<int> far_consumers;
};

/// A piece of an edge.
struct Line {
  Point from;
  Point to;
  bool ends_at_box = false;
};

struct Panel {
  int width = 0;
  int height = 0;
  std::vector<Box> boxes;
  std::vector<Line> lines;
};

/// `inputs[i]` lists the nodes that feed node i, each once and all before i.
std::vector<Panel> lay_out(const std::vector<std::vector<int>>& inputs);

}  // namespace blocq::cli
