package davit

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Get gives the value at a JSON pointer, such as /spec/ports/0/port; nil if there is none. In a key, write ~1 for /
// and ~0 for ~. A pointer passes through maps and slices of any type, but not through structs: see [ObjectOf].
//
// Get and the other methods that take a pointer panic if it does not start with a slash.
func (o Object) Get(pointer string) any {
	var value any = o
	for _, key := range keysOf(pointer) {
		if fields, isMap := asMap(value); isMap {
			value = fields[key]
			continue
		}
		items, _ := asList(value)
		index, found := indexIn(items, key)
		if !found {
			return nil
		}
		value = items[index]
	}
	return value
}

// Text gives the string at a pointer; empty if there is none.
func (o Object) Text(pointer string) string {
	if value := reflect.ValueOf(o.Get(pointer)); value.Kind() == reflect.String {
		return value.String()
	}
	return ""
}

// Int gives the integer at a pointer; 0 if there is none, which is how Kubernetes writes a count of 0.
func (o Object) Int(pointer string) int {
	switch value := reflect.ValueOf(o.Get(pointer)); {
	case value.CanInt():
		return int(value.Int())
	case value.CanUint():
		return int(value.Uint())
	case value.CanFloat():
		return int(value.Float())
	}
	return 0
}

// Items gives the objects in the list at a pointer; none if there is no list. For items that are Objects or come from
// JSON, a change to one changes this object.
func (o Object) Items(pointer string) (objects Objects) {
	items, _ := asList(o.Get(pointer))
	for _, item := range items {
		if fields, isMap := asMap(item); isMap {
			objects = append(objects, fields)
		}
	}
	return objects
}

// Set puts a value at a pointer, and returns the object. It adds the maps that are missing on the way. The key -
// appends to a list, or starts one.
//
// Like an assignment in Go, it panics for a nil object, an index that is out of range, or a path through a scalar.
func (o Object) Set(pointer string, value any) Object {
	if o == nil {
		panic(fmt.Sprintf("cannot set %s: the object does not exist", pointer))
	}
	if _, err := with(o, keysOf(pointer), value); err != nil {
		panic(fmt.Sprintf("cannot set %s of %s %s: %v", pointer, o.Kind(), o.Name(), err))
	}
	return o
}

// Remove takes out the field or item at a pointer, if there is one, and returns the object.
func (o Object) Remove(pointer string) Object {
	keys := keysOf(pointer)
	last, parent := keys[len(keys)-1], pointer[:strings.LastIndex(pointer, "/")]
	if parent == "" {
		delete(o, last)
	} else if fields, isMap := asMap(o.Get(parent)); isMap {
		delete(fields, last)
		o.Set(parent, fields)
	} else if items, isList := asList(o.Get(parent)); isList {
		if index, found := indexIn(items, last); found {
			o.Set(parent, slices.Concat(items[:index], items[index+1:]))
		}
	}
	return o
}

// with returns the container with a value at the end of the keys. It changes the container in place where it can.
func with(container any, keys []string, value any) (_ any, err error) {
	if len(keys) == 0 {
		return value, nil
	}
	key, rest := keys[0], keys[1:]
	if items, isList := asList(container); isList || (container == nil && key == "-") {
		if key == "-" {
			items, key = append(slices.Clip(items), nil), strconv.Itoa(len(items))
		}
		index, found := indexIn(items, key)
		if !found {
			return nil, fmt.Errorf("a list of %d has no item %s", len(items), key)
		}
		items[index], err = with(items[index], rest, value)
		return items, err
	}
	fields, isMap := asMap(container)
	if !isMap && container != nil {
		return nil, fmt.Errorf("a %T has no field %s", container, key)
	}
	if fields == nil {
		fields = map[string]any{}
	}
	fields[key], err = with(fields[key], rest, value)
	return fields, err
}

// asMap gives a map with string keys as one that can hold anything. That is a copy unless it is one already.
func asMap(value any) (map[string]any, bool) {
	switch value := value.(type) {
	case map[string]any:
		return value, true
	case Object:
		return value, true
	}
	typed := reflect.ValueOf(value)
	if typed.Kind() != reflect.Map || typed.Type().Key().Kind() != reflect.String {
		return nil, false
	}
	fields := make(map[string]any, typed.Len())
	for entry := typed.MapRange(); entry.Next(); {
		fields[entry.Key().String()] = entry.Value().Interface()
	}
	return fields, true
}

// asList is like asMap, for slices.
func asList(value any) ([]any, bool) {
	if items, isPlain := value.([]any); isPlain {
		return items, true
	}
	typed := reflect.ValueOf(value)
	if typed.Kind() != reflect.Slice {
		return nil, false
	}
	items := make([]any, typed.Len())
	for i := range items {
		items[i] = typed.Index(i).Interface()
	}
	return items, true
}

func indexIn(items []any, key string) (int, bool) {
	index, err := strconv.Atoi(key)
	return index, err == nil && index >= 0 && index < len(items)
}

func keysOf(pointer string) []string {
	path, isPointer := strings.CutPrefix(pointer, "/")
	if !isPointer {
		panic(fmt.Sprintf("%q is not a JSON pointer, such as /spec/replicas", pointer))
	}
	keys := strings.Split(path, "/")
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")
	}
	return keys
}

func escape(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}
