package memlimit

import (
	"reflect"
	"time"
)

// SizeOf estimates the memory that a decoded API object takes. Its length on the wire would
// not do: an empty container is three bytes of JSON and hundreds in memory.
func SizeOf(obj any) int64 { return referencedBytes(reflect.ValueOf(obj)) }

// referencedBytes counts what a value points to, and not the value itself. API objects have no cycles.
func referencedBytes(v reflect.Value) (bytes int64) {
	switch v.Kind() {
	case reflect.String:
		return int64(v.Len())
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() || v.Type() == reflect.TypeFor[*time.Location]() {
			return 0 // All times share their location.
		}
		return typeSize(v.Elem().Type()) + referencedBytes(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Value.Fields also describes each field, for every object that arrives.
			bytes += referencedBytes(v.Field(i))
		}
	case reflect.Slice:
		bytes = int64(v.Cap()) * typeSize(v.Type().Elem())
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			bytes += referencedBytes(v.Index(i))
		}
	case reflect.Map:
		if v.Len() == 0 {
			return 0
		}
		// A map has at least eight slots, and about half of them are free just after it has grown.
		bytes = int64(max(8, 2*v.Len())) * (typeSize(v.Type().Key()) + typeSize(v.Type().Elem()))
		for key, value := range v.Seq2() {
			bytes += referencedBytes(key) + referencedBytes(value)
		}
	default:
	}
	return bytes
}

func typeSize(t reflect.Type) int64 { return int64(t.Size()) } //nolint:gosec // No type is that large.
