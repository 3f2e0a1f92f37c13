package secret

import "reflect"

// MapStrings returns a deep copy of value in which transformString has replaced every string, including map keys, so
// that a field that is added later is redacted too. It skips unexported fields, interfaces, and named string types,
// which hold enumerations.
func MapStrings[T any](value T, transformString func(string) string) T {
	mapInPlace(reflect.ValueOf(&value).Elem(), transformString)
	return value
}

// mapInPlace transforms the addressable target. It copies what target refers to before it modifies that.
func mapInPlace(target reflect.Value, transformString func(string) string) {
	mapCopy := func(source reflect.Value) reflect.Value {
		valueCopy := reflect.New(source.Type()).Elem()
		valueCopy.Set(source)
		mapInPlace(valueCopy, transformString)
		return valueCopy
	}
	switch kind := target.Kind(); {
	case !target.CanSet() || target.IsZero():
	case target.Type() == reflect.TypeFor[string]():
		target.SetString(transformString(target.String()))
	case kind == reflect.Struct:
		for _, field := range target.Fields() {
			mapInPlace(field, transformString)
		}
	case kind == reflect.Pointer:
		target.Set(mapCopy(target.Elem()).Addr())
	case kind == reflect.Slice:
		valueCopy := reflect.MakeSlice(target.Type(), target.Len(), target.Len())
		reflect.Copy(valueCopy, target)
		for i := range valueCopy.Len() {
			mapInPlace(valueCopy.Index(i), transformString)
		}
		target.Set(valueCopy)
	case kind == reflect.Map:
		valueCopy := reflect.MakeMapWithSize(target.Type(), target.Len())
		for key, element := range target.Seq2() {
			valueCopy.SetMapIndex(mapCopy(key), mapCopy(element))
		}
		target.Set(valueCopy)
	}
}
