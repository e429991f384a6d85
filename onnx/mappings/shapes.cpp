// Views, joins, indexing and factories.

#include <ramet/onnx/mappings.h>

#include <numeric>

namespace ramet::onnx {
namespace {

Wire reshape(Call& c) { return c.reshape(c.raw(0), c.sizes(), c.result().sizes); }

Wire permute(Call& c) {
  return c.rank() == 0 ? c.raw(0) : node("Transpose", {c.raw(0)}, {{"perm", c.axes("dims")}});
}

/// Moves dimension `from` of `x`, which has `rank` of them.
Wire moved_axis(const Wire& x, int64_t rank, int64_t from, int64_t to) {
  if (from == to) return x;
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return node("Transpose", {x}, {{"perm", order}});
}

Wire sliding_windows(Call& c) {
  const Wire x = c.rank() == 0 ? c.raw(0).unsqueeze({0}) : c.raw(0);
  const Wire within = c.range(c.number("size"));
  if (c.rank() == 0) return node("Gather", {x, within});
  const Wire last_start = c.scalar(c.sizes()[c.axis()], kInt64) - c.scalar(c.number("size"), kInt64);
  const Wire starts = node("Range", {within.scalar(0), last_start + 1, c.scalar(c.number("step"), kInt64)});
  const Wire windows = node("Gather", {x, starts.unsqueeze({1}) + within}, {{"axis", c.axis()}});
  return moved_axis(windows, c.rank() + 1, c.axis() + 1, c.rank());
}

Wire diagonal(Call& c) {
  const int64_t down = c.axis("dim1");
  const int64_t across = c.axis("dim2");
  const Wire offset = c.scalar(c.number("offset"), kInt64);
  const Wire first_column = node("Max", {offset, offset.scalar(0)});
  const Wire first_row = first_column - offset;
  const Wire length = node("Min", {c.scalar(c.sizes()[down], kInt64) - first_row,
                                   c.scalar(c.sizes()[across], kInt64) - first_column});
  const Wire steps = node("Range", {offset.scalar(0), length, offset.scalar(1)}).unsqueeze({1});
  const Wire pairs = node("Concat", {steps + first_row, steps + first_column}, {{"axis", 1}});
  Integers order{down, across};
  for (int64_t axis = 0; axis < c.rank(); ++axis) {
    if (axis != down && axis != across) order.push_back(axis);
  }
  const Wire found = node("GatherND", {node("Transpose", {c.raw(0)}, {{"perm", order}}), pairs});
  return moved_axis(found, c.rank() - 1, 0, c.rank() - 2);
}

Wire expand(Call& c) {
  Numbers sizes = c.result().sizes;
  for (size_t back = 1; back <= c.sizes().size(); ++back) {
    Number& size = sizes[sizes.size() - back];
    if (size == c.sizes()[c.sizes().size() - back]) size = 1;
  }
  return c.expand(c.raw(0), sizes);
}

Wire slice_along(const Call& c, const Number& start, const Number& end, const Number& step) {
  return node("Slice", {c.raw(0), c.list({start}), c.list({end}), c.list({c.axis()}), c.list({step})});
}

Wire narrow(Call& c) {
  const Number first = Number::combine(c.number("start"), c.sizes()[c.axis()],
                                       [](Number::Sample i, Number::Sample n) { return i < 0 ? i + n : i; });
  return slice_along(c, first, first + c.number("length"), 1);
}

Wire split(Call& c) {
  const size_t count = c.step().outputs.size();
  Numbers lengths;
  for (size_t i = 0; i < count; ++i) lengths.push_back(c.result(i).sizes[c.axis()]);
  const Wires parts =
      c.graph().add("Split", {c.raw(0), c.list(lengths)}, {{"axis", c.axis()}}, c.raw(0).dtype, count);
  for (size_t i = 1; i < count; ++i) c.add_result(parts[i]);
  return parts[0];
}

/// `new_axes` are added to each input first.
Wire join(const Call& c, const Integers& new_axes) {
  Wires parts;
  for (size_t i = 0; i < c.step().inputs.size(); ++i)
    parts.push_back(c.input(i, c.result().dtype).unsqueeze(new_axes));
  return node("Concat", parts, {{"axis", c.integer("dim")}});
}

Wire pad(Call& c) {
  const Numbers& padding = c.numbers("padding");
  const std::string& mode = c.text("mode");
  Wire x = c.input(0);
  Numbers ends(2 * c.rank(), 0);
  for (int64_t pair = 0; 2 * pair < std::ssize(padding); ++pair) {
    const int64_t axis = c.rank() - 1 - pair;
    ends[axis] = padding[2 * pair];
    ends[c.rank() + axis] = padding[2 * pair + 1];
    if (mode != "circular") continue;
    const Wire positions = c.range(c.result().sizes[axis]) - c.scalar(ends[axis], kInt64);
    x = node("Gather", {x, node("Mod", {positions, c.scalar(c.sizes()[axis], kInt64)})}, {{"axis", axis}});
  }
  if (mode == "circular" || padding.empty()) return x;
  if (mode == "constant") return node("Pad", {x, c.list(ends), c.scalar(c.number("value"))});
  return node("Pad", {x, c.list(ends)}, {{"mode", mode == "reflect" ? "reflect" : "edge"}});
}

Wire flip(Call& c) {
  const Integers axes = c.axes("dims");
  if (axes.empty()) return c.raw(0);
  const auto each = [&](int64_t value) { return c.graph().list(Integers(axes.size(), value)); };
  return node("Slice", {c.raw(0), each(-1), each(-std::numeric_limits<int64_t>::max()), c.graph().list(axes),
                        each(-1)});
}

Wire repeat(Call& c) {
  const Numbers& repeats = c.numbers("repeats");
  Integers new_axes;
  while (new_axes.size() + c.sizes().size() < repeats.size()) new_axes.push_back(std::ssize(new_axes));
  return repeats.empty() ? c.raw(0) : node("Tile", {c.raw(0).unsqueeze(new_axes), c.list(repeats)});
}

Wire triangle(const Call& c, bool upper) {
  return node("Trilu", {c.input(0), c.scalar(c.number("diagonal"), kInt64)}, {{"upper", upper}});
}

Wire take(const Call& c, const Wire& index) {
  return node("Gather", {c.raw(0), index}, {{"axis", c.axis()}});
}

Wire add_at(const Call& c, const Wire& index, const Wire& terms) {
  return node("ScatterElements", {c.input(0), index, terms}, {{"axis", c.axis()}, {"reduction", "add"}});
}

Wire select_one(Call& c) {
  return take(c, c.step().inputs.size() > 1 ? c.input(1, kInt64) : c.scalar(c.number("index"), kInt64));
}

Wire reshaped_like(const Wire& x, const Wire& like) {
  return node("Reshape", {x, shape_of(like)}, {{"allowzero", 1}});
}

/// The source of a `scatter`, in the sizes of its index.
Wire scattered_values(const Call& c) {
  if (c.step().inputs[2].number) return node("Expand", {c.input(2), shape_of(c.raw(1))});
  if (c.sizes(2) == c.sizes(1)) return c.input(2);
  return node("Slice", {c.input(2), c.graph().list(Integers(c.rank(), 0)), shape_of(c.raw(1))});
}

/// ONNX leaves open which value stays where an index repeats, so each of them is replaced by the last.
Wire scatter(Call& c) {
  const Attributes along = {{"axis", c.axis()}};
  const Wire index = c.input(1, kInt64);
  Wire values = scattered_values(c);
  if (c.step().inputs[2].value) {
    const Wire ones = node("Expand", {index.scalar(1), shape_of(index)});
    const Wire order = node("CumSum", {ones, index.scalar(c.axis())}, {{"exclusive", 1}});
    const Wire last =
        node("ScatterElements", {node("Expand", {index.scalar(0), shape_of(c.raw(0))}), index, order},
             {{"axis", c.axis()}, {"reduction", "max"}});
    values = node("GatherElements", {values, node("GatherElements", {last, index}, along)}, along);
  }
  return node("ScatterElements", {c.input(0), index, values}, along);
}

// The two steps that a trace adds for a write through a view.

/// Each element's position in the flattened input.
Wire flat_positions(Call& c) {
  const Wire count = c.graph().add("Size", {c.raw(0)}, {}, kInt64)[0];
  return reshaped_like(node("Range", {count.scalar(0), count, count.scalar(1)}), c.raw(0));
}

/// The first input, with the third at the positions in the second.
Wire put_at_positions(Call& c) {
  const auto flat = [&](size_t input) { return node("Reshape", {c.raw(input), c.graph().list({-1})}); };
  return reshaped_like(node("ScatterElements", {flat(0), flat(1), flat(2)}), c.raw(0));
}

Wire index_add(Call& c) {
  Numbers along(c.rank(), 1);
  along[c.axis()] = c.sizes(2)[c.axis()];
  const Wire index = c.expand(c.reshape(c.input(1, kInt64), c.sizes(1), along), c.sizes(2));
  return add_at(c, index, c.scaled(c.input(2), c.number("alpha")));
}

/// True where the last dimension, of `count` elements, is at the label.
Wire one_hot(const Call& c, const Wire& labels, const Number& count) {
  return predicate("Equal", {labels.unsqueeze({-1}), c.range(count)});
}

Wire filled(const Call& c, const Number& value) { return c.expand(c.scalar(value), c.result().sizes); }
Wire full(Call& c) { return filled(c, c.number("value")); }
Wire empty(Call& c) { return filled(c, 0); }

Wire arange(Call& c) {
  const Number& start = c.number("start");
  const Number& step = c.number("step");
  if (start.is_whole() && step.is_whole() && c.number("end").is_whole()) {
    return node("Range",
                {c.scalar(start, kInt64), c.scalar(c.number("end"), kInt64), c.scalar(step, kInt64)});
  }
  // Counting first keeps rounding from adding an element.
  return c.scaled(c.range(c.result().sizes[0]).to(kFloat64), step) + c.scalar(start, kFloat64);
}

Wire linspace(Call& c) {
  const Wire start = c.scalar(c.number("start"), kFloat64);
  const Wire gaps = node("Max", {c.scalar(c.number("steps") - 1, kFloat64), start.scalar(1)});
  return start +
         c.range(c.number("steps")).to(kFloat64) * ((c.scalar(c.number("end"), kFloat64) - start) / gaps);
}

Wire uniform(Call& c) { return node("RandomUniformLike", {empty(c)}); }
Wire normal(Call& c) { return node("RandomNormalLike", {empty(c)}); }

}  // namespace

Mappings shape_mappings() {
  return {
      {"view", reshape},
      {"reshape", reshape},
      {"flatten", reshape},
      {"unflatten", reshape},
      {"squeeze", reshape},
      {"unsqueeze", [](Call& c) { return c.raw(0).unsqueeze({c.integer("dim")}); }},
      {"permute", permute},
      {"transpose", [](Call& c) { return c.raw(0).transpose(c.rank(), c.axis("dim0"), c.axis("dim1")); }},
      {"movedim",
       [](Call& c) { return moved_axis(c.raw(0), c.rank(), c.axis("source"), c.axis("destination")); }},
      {"Tensor::unfold", sliding_windows},
      {"diagonal", diagonal},
      {"expand", expand},
      {"slice", [](Call& c) { return slice_along(c, c.number("start"), c.number("end"), c.number("step")); }},
      {"narrow", narrow},
      {"select", select_one},
      {"split", split},
      {"cat", [](Call& c) { return join(c, {}); }},
      {"stack", [](Call& c) { return join(c, {c.integer("dim")}); }},
      {"pad", pad},
      {"flip", flip},
      {"repeat", repeat},
      {"tril", [](Call& c) { return triangle(c, /*upper=*/false); }},
      {"triu", [](Call& c) { return triangle(c, /*upper=*/true); }},

      {"index_select",
       [](Call& c) {
         return take(c, c.reshape(c.input(1, kInt64), c.sizes(1), {c.result().sizes[c.axis()]}));
       }},
      {"gather",
       [](Call& c) { return node("GatherElements", {c.raw(0), c.input(1, kInt64)}, {{"axis", c.axis()}}); }},
      {"scatter", scatter},
      {"scatter_add", [](Call& c) { return add_at(c, c.input(1, kInt64), scattered_values(c)); }},
      {"positions", flat_positions},
      {"put", put_at_positions},
      {"index_add", index_add},
      {"one_hot", [](Call& c) { return one_hot(c, c.input(0), c.number("num_classes")); }},
      {"embedding", [](Call& c) { return node("Gather", {c.raw(1), c.input(0, kInt64)}); }},

      {"copy", [](Call& c) { return c.expand(c.raw(1), c.sizes()); }},
      {"fill", full},
      {"full", full},
      {"full_like", full},
      {"empty", empty},
      {"empty_like", empty},
      {"eye", [](Call& c) { return one_hot(c, c.range(c.number("size")), c.number("size")); }},
      {"arange", arange},
      {"linspace", linspace},
      {"rand", uniform},
      {"rand_like", uniform},
      {"randn", normal},
      {"randn_like", normal},
      {"uniform",
       [](Call& c) {
         return c.scaled(uniform(c), c.number("high") - c.number("low")) + c.scalar(c.number("low"));
       }},
      {"normal", [](Call& c) { return c.scaled(normal(c), c.number("std")) + c.scalar(c.number("mean")); }},
  };
}

}  // namespace ramet::onnx
