package api

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A new setting that isEmpty overlooked would never be written.
func TestEverySettingMakesAnOriginDifferFromAnEmptyOne(t *testing.T) {
	for field := range reflect.TypeFor[Origin]().Fields() {
		if !field.IsExported() {
			continue
		}
		var origin Origin
		switch value := reflect.ValueOf(&origin).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		case reflect.String:
			value.SetString("set")
		default:
			value.SetInt(1)
		}
		assert.False(t, origin.Equal(Origin{}), field.Name)
		assert.True(t, origin.Equal(Origin{}.Over(origin)), field.Name)
	}
}
