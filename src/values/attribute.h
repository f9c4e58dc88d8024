#pragma once

#include "values/routine.h"

namespace rushlight::runtime {

std::vector<const Property*> find_properties(std::string_view name);

/// An attribute's name, resolved for receivers of every kind.
class Attribute {
 public:
  explicit Attribute(std::string name);

  Value get(const Value& receiver) const;
  void set(const Value& receiver, const Value& value) const;
  bool is_on(const Value& receiver) const;

 private:
  const Value* field_of(const Value& receiver) const;
  const Property* property_of(const Value& receiver) const;

  std::string name_;
  std::vector<const Property*> properties_;
};

}  // namespace rushlight::runtime
