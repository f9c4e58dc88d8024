// One hash table serves dicts and sets. It probes and grows exactly as CPython's setobject.c does, so
// that walking its places gives a set's order there; a dict walks its entries instead.

#include <algorithm>

#include "values/cycles.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

constexpr int32_t kUnused = -1;
constexpr int32_t kRemoved = -2;
constexpr size_t kSmallest = 8;
constexpr size_t kLinearProbes = 9;
constexpr size_t kNowhere = ~size_t{0};

}  // namespace

struct Dict::Table {
  struct Entry {
    uint64_t hash;
    /// Unbound once removed.
    Value key;
    Value value;
  };

  std::vector<Entry> entries;
  /// Indices into `entries`.
  std::vector<int32_t> places = std::vector<int32_t>(kSmallest, kUnused);
  size_t used = 0;
  /// The places that are not unused.
  size_t filled = 0;
  size_t finger = 0;
  int64_t changes = 0;

  size_t mask() const { return places.size() - 1; }

  /// The first place on the probe sequence of `hash` that `stop` accepts.
  template <class Stop>
  size_t probe(uint64_t hash, const Stop& stop) const {
    uint64_t perturb = hash;
    for (size_t start = hash & mask();; start = (start * 5 + 1 + perturb) & mask()) {
      const size_t last = start + kLinearProbes <= mask() ? start + kLinearProbes : start;
      for (size_t place = start; place <= last; ++place) {
        if (stop(place)) return place;
      }
      perturb >>= 5U;
    }
  }

  /// The place of `key`, or else the unused one that ends its sequence.
  size_t locate(const Value& key, uint64_t hash, size_t* removed = nullptr) const {
    return probe(hash, [&](size_t place) {
      const int32_t index = places[place];
      if (index == kRemoved && removed != nullptr) *removed = place;
      if (index < 0) return index == kUnused;
      return entries[index].hash == hash && same_or_equal(entries[index].key, key);
    });
  }

  void add(Entry entry) {
    size_t removed = kNowhere;
    const size_t place = locate(entry.key, entry.hash, &removed);
    if (places[place] >= 0) {
      entries[places[place]].value = std::move(entry.value);
      return;
    }
    places[removed == kNowhere ? place : removed] = static_cast<int32_t>(entries.size());
    entries.push_back(std::move(entry));
    ++used;
    ++changes;
    if (removed == kNowhere && ++filled * 5 >= mask() * 3) grow();
  }

  void grow() { resize(used > 50000 ? used * 2 : used * 4); }

  void resize(size_t more_than) {
    size_t size = kSmallest;
    while (size <= more_than) size *= 2;
    for (const int32_t index : std::exchange(places, std::vector<int32_t>(size, kUnused))) {
      if (index < 0) continue;
      places[probe(entries[index].hash, [&](size_t place) { return places[place] == kUnused; })] = index;
    }
    filled = used;
  }

  void drop_removed_entries() {
    std::vector<int32_t> moved_to(entries.size());
    int32_t kept = 0;
    for (size_t index = 0; index < entries.size(); ++index) {
      moved_to[index] = kept;
      if (!entries[index].key.is(Kind::Unbound)) std::swap(entries[kept++], entries[index]);
    }
    entries.resize(kept);
    for (int32_t& index : places) {
      if (index >= 0) index = moved_to[index];
    }
  }

  template <class Visit>
  void walk(bool as_set, const Visit& visit) const {
    if (as_set) {
      for (const int32_t index : places) {
        if (index >= 0) visit(entries[index]);
      }
      return;
    }
    for (const Entry& entry : entries) {
      if (!entry.key.is(Kind::Unbound)) visit(entry);
    }
  }
};

Dict::Dict() : table_(std::make_unique<Table>()) {}
Dict::~Dict() = default;

size_t Dict::size() const { return table_->used; }
int64_t Dict::changes() const { return table_->changes; }

const Value* Dict::find(const Value& key) const {
  const int32_t index = table_->places[table_->locate(key, hash(key))];
  return index < 0 ? nullptr : &table_->entries[index].value;
}

void Dict::set(Value key, Value value) {
  const bool links = key.is(kHolders) || value.is(kHolders);
  if (!links) return table_->add({hash(key), std::move(key), std::move(value)});
  table_->add({hash(key), key, value});
  note_store(*this, key);
  note_store(*this, value);
}

bool Dict::erase(const Value& key) {
  Table& table = *table_;
  int32_t& index = table.places[table.locate(key, hash(key))];
  if (index < 0) return false;
  table.entries[std::exchange(index, kRemoved)] = {0, Value::of(Kind::Unbound), {}};
  --table.used;
  ++table.changes;
  if (table.entries.size() > table.places.size() + 2 * table.used) table.drop_removed_entries();
  return true;
}

void Dict::clear() {
  *table_ = Table{.finger = table_->finger, .changes = table_->changes + (table_->used > 0 ? 1 : 0)};
}

std::vector<std::pair<Value, Value>> Dict::items() const {
  std::vector<std::pair<Value, Value>> items;
  items.reserve(size());
  table_->walk(is_set, [&](const Table::Entry& entry) { items.emplace_back(entry.key, entry.value); });
  return items;
}

std::vector<Value> Dict::keys() const {
  std::vector<Value> keys;
  keys.reserve(size());
  table_->walk(is_set, [&](const Table::Entry& entry) { keys.push_back(entry.key); });
  return keys;
}

void Dict::merge_members(const Dict& other) {
  Table& table = *table_;
  const Table& source = *other.table_;
  if (&other == this || source.used == 0) return;
  if ((table.filled + source.used) * 5 >= table.mask() * 3) table.resize((table.used + source.used) * 2);
  if (other.is_set && table.filled == 0 && table.mask() == source.mask() && source.filled == source.used) {
    const size_t finger = table.finger;
    const int64_t changes = table.changes;
    table = source;
    table.finger = finger;
    table.changes = changes + 1;
  } else {
    source.walk(other.is_set, [&](const Table::Entry& entry) { table.add({entry.hash, entry.key, {}}); });
  }
  source.walk(other.is_set, [&](const Table::Entry& entry) { note_store(*this, entry.key); });
}

void Dict::tidy_members() {
  if (table_->filled - table_->used > table_->mask() / 4) table_->grow();
}

Value Dict::next_to_pop() {
  Table& table = *table_;
  size_t place = table.finger & table.mask();
  while (table.places[place] < 0) place = (place + 1) & table.mask();
  table.finger = place + 1;
  return table.entries[table.places[place]].key;
}

void Dict::restore_members(std::span<const std::optional<Value>> places) {
  Table& table = *table_;
  table.places.assign(places.size(), kUnused);
  for (size_t place = 0; place < places.size(); ++place) {
    const std::optional<Value>& member = places[place];
    if (!member) continue;
    ++table.filled;
    table.places[place] = kRemoved;
    if (member->is(Kind::Unbound)) continue;
    table.places[place] = static_cast<int32_t>(table.used++);
    table.entries.push_back({hash(*member), *member, {}});
  }
  // A member whose hash is not CPython's, such as a str, is out of reach where it stands.
  const auto lost = [&](const Table::Entry& entry) { return find(entry.key) == nullptr; };
  if (std::ranges::any_of(table.entries, lost)) table.resize(table.used * 2);
}

}  // namespace rushlight::runtime
