#include "rewrites/ignore_ties.h"

#include "primitives/control.h"
#include "rewrites/insert.h"

namespace rushlight::primitives {
namespace {

constexpr int64_t kFewestKeys = 2048;

bool is_long_sort(const Node& node) {
  const auto* sort = node.find<payload::Sort>();
  return sort != nullptr && sort->method == payload::Sort::Method::Whole && !sort->stable &&
         node.operands[0]->element == Element::Float32 && node.shape == node.operands[0]->shape &&
         std::ranges::all_of(node.shape, &Node::invariant) && node.shape.back()->hint >= kFewestKeys;
}

/// Whether the last of these indices is `order`, and the others only count its rows.
bool go_along(std::span<Node* const> indices, const Node& order) {
  for (int d = 0; d + 1 < std::ssize(indices); ++d) {
    const Node& index = *indices[d];
    if (index.equals(0) && order.shape[d]->equals(1)) continue;
    if (index.prim != Prim::View || index.operands[0]->prim != Prim::Iota) return false;
    const IndexRow& row = map_of(index)[0];
    for (int k = 0; k < index.rank(); ++k) {
      if (!order.shape[k]->equals(1) && !row.steps[k]->equals(k == d ? 1 : 0)) return false;
    }
    if (!row.offset->equals(0)) return false;
  }
  return std::ssize(indices) == order.rank() && indices.back() == &order;
}

enum class Use : uint8_t {
  /// It takes the keys in order.
  Sorts,
  /// It puts a value for each back in the old order.
  Unsorts,
  /// It takes some of the places.
  Picks,
  Other,
};

Use use_of(const Node& user, const Node& order) {
  const std::span operands = user.operands;
  if (std::ranges::count(operands, &order) > 1) return Use::Other;
  if (user.prim == Prim::Scatter && operands[1]->rank() > 0 && go_along(operands.subspan(2), order))
    return Use::Unsorts;
  if (user.prim != Prim::Gather) return Use::Other;
  if (operands[0] == &order) return Use::Picks;
  const Node* keys = order.operands[0];
  const bool takes_keys =
      operands[0] == keys ||
      (keys->prim == Prim::Cast && operands[0] == keys->operands[0] && is_narrow_float(operands[0]->element));
  return takes_keys && go_along(operands.subspan(1), order) ? Use::Sorts : Use::Other;
}

Node* is_negative(Builder& b, Node* x) {
  return b.lt(b.apply(Prim::CopySign, {b.like(x, 1), x}), b.like(x, 0));
}

class Rewriter {
 public:
  Rewriter(Program& program, Node& sort)
      : program_(program), sort_(sort), keys_(sort.operands[0]), last_(sort.rank() - 1) {}

  void run(const Nodes& users) {
    insert_before(program_, sort_, [&](Builder& b) {
      // Ties among these would show in the sorted keys.
      Node* is_odd =
          b.either(b.ne(keys_, keys_), b.both(b.eq(keys_, b.like(keys_, 0)), is_negative(b, keys_)));
      order_ = exact_if(b, is_odd, [&] { return sort(b, /*is_stable=*/true); });
      sorted_ = b.take_along(keys_, order_, last_);
    });
    for (Node* user : users) {
      const Use use = use_of(*user, sort_);
      if (use == Use::Sorts) {
        replace_sorted(*user);
        continue;
      }
      insert_before(program_, *user, [&](Builder& b) {
        Node* shows = use == Use::Unsorts ? parts_a_tie(b, user->operands[1]) : picks_a_tie(b, *user);
        std::ranges::replace(user->operands, &sort_, exact_if(b, shows, [&] { return order_; }));
      });
    }
  }

 private:
  Node* sort(Builder& b, bool is_stable) const {
    Node copy = sort_;
    copy.as<payload::Sort>().stable = is_stable;
    return b.append(b.make(std::move(copy)));
  }

  /// Eager's order if any element of `condition` holds.
  Node* exact_if(Builder& b, Node* condition, const std::function<Node*()>& otherwise) const {
    return branch(
        b, b.reduce_all(Prim::Or, condition), [&] { return Nodes{sort(b, /*is_stable=*/false)}; },
        [&] { return Nodes{otherwise()}; })[0];
  }

  void replace_sorted(Node& gather) const {
    std::ranges::replace(gather.operands, &sort_, order_);
    if (gather.operands[0] == keys_)
      walk(program_.main, [&](Node& node) { std::ranges::replace(node.operands, &gather, sorted_); });
  }

  /// Where two equal keys are given different values.
  Node* parts_a_tie(Builder& b, Node* values) const {
    Node* count = b.sub(sort_.shape.back(), b.integer(1));
    const auto is_as_next = [&](Node* x) {
      return b.eq(b.slice(x, last_, b.integer(0), count), b.slice(x, last_, b.integer(1), count));
    };
    Node* is_same = is_as_next(values);
    if (is_float(values->element)) is_same = b.both(is_same, is_as_next(is_negative(b, values)));
    return b.both(is_as_next(sorted_), b.invert(is_same));
  }

  /// Where the key that it picks equals a neighbour.
  Node* picks_a_tie(Builder& b, const Node& gather) const {
    const auto key_at = [&](Node* place) {
      Nodes indices(gather.operands.begin() + 1, gather.operands.end());
      indices.back() = place;
      return b.gather(sorted_, gather.shape, indices);
    };
    Node* place = gather.operands.back();
    const auto equals = [&](Node* other) {
      return b.both(b.ne(other, place), b.eq(key_at(other), key_at(place)));
    };
    Node* one = b.integer(1);
    return b.either(equals(b.max(b.sub(place, one), b.integer(0))),
                    equals(b.min(b.add(place, one), b.sub(sort_.shape.back(), one))));
  }

  Program& program_;
  Node& sort_;
  Node* const keys_;
  const int last_;
  Node* order_ = nullptr;
  Node* sorted_ = nullptr;
};

}  // namespace

void ignore_ties(Program& program) {
  Nodes sorts;
  walk(program.main, [&](Node& node) {
    if (is_long_sort(node)) sorts.push_back(&node);
  });
  for (Node* sort : sorts) {
    Nodes users;
    walk(program.main, [&](Node& node) {
      if (std::ranges::count(node.operands, sort) > 0) users.push_back(&node);
    });
    if (std::ranges::none_of(users, [&](const Node* user) { return use_of(*user, *sort) == Use::Other; }))
      Rewriter(program, *sort).run(users);
  }
  if (!sorts.empty()) remove_dead_code(program);
}

}  // namespace rushlight::primitives
