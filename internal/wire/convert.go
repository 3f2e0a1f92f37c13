package wire

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// This file converts between the SDK's structs and the corresponding protobuf messages. It uses reflection because the
// host and the plugin need the same conversions: this package cannot import plugins, and plugins must not export them.
//
// A struct field maps to the protobuf field named by its `wire` tag or, if it has none, by its `json` tag. Go names
// are never used, so renaming a field does not change the protocol. In addition:
//   - A nil pointer is an absent message.
//   - A time.Time is a Timestamp.
//   - A list within a list is a message whose only field is that list.
//   - An empty list decodes as nil, unless the message has a field NAME_empty to distinguish the two.
//   - An interface is omitted, because a gRPC service represents it.

// Encode converts value, a struct or a pointer to one, to a message. It panics if a field has no protobuf counterpart.
func Encode[M proto.Message, T any](value T) M {
	var absent M
	source := reflect.ValueOf(value)
	if source.Kind() == reflect.Pointer && source.IsNil() {
		return absent
	}
	message := absent.ProtoReflect().New()
	encodeMessage(source, message)
	return message.Interface().(M)
}

// Decode is the inverse of Encode. An absent message gives the zero value.
func Decode[T any, M proto.Message](message M) T {
	var value T
	decodeMessage(message.ProtoReflect(), reflect.ValueOf(&value).Elem())
	return value
}

// MapSlice applies convert to each item of list. It returns nil for an empty list.
func MapSlice[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

var timeType = reflect.TypeFor[time.Time]()

func encodeMessage(source reflect.Value, message protoreflect.Message) {
	source = reflect.Indirect(source)
	switch {
	case source.Type() == timeType:
		proto.Merge(message.Interface(), timestamppb.New(source.Interface().(time.Time)))
	case source.Kind() == reflect.Slice:
		encodeField(source, message, message.Descriptor().Fields().Get(0))
	default:
		for field, value := range source.Fields() {
			if value.Kind() != reflect.Interface {
				encodeField(value, message, findField(message, field))
			}
		}
	}
}

func encodeField(source reflect.Value, message protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case source.IsZero() && (field.Message() != nil || !field.HasPresence()):
	case field.IsMap():
		entries := message.Mutable(field).Map()
		for key, value := range source.Seq2() {
			entries.Set(encodeScalar(key, field.MapKey()).MapKey(), encodeScalar(value, field.MapValue()))
		}
	case field.IsList():
		if flag := findEmptyFlag(message, field); flag != nil {
			message.Set(flag, protoreflect.ValueOfBool(source.Len() == 0))
		}
		list := message.Mutable(field).List()
		for _, item := range source.Seq2() {
			if field.Message() != nil {
				encodeMessage(item, list.AppendMutable().Message())
			} else {
				list.Append(encodeScalar(item, field))
			}
		}
	case field.Message() != nil:
		encodeMessage(source, message.Mutable(field).Message())
	default:
		message.Set(field, encodeScalar(source, field))
	}
}

func encodeScalar(source reflect.Value, field protoreflect.FieldDescriptor) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(source.Bool())
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(source.Int()))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(source.Int())
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(source.Float())
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes([]byte(source.String()))
	default:
		return protoreflect.ValueOfString(source.String())
	}
}

func decodeMessage(message protoreflect.Message, destination reflect.Value) {
	switch {
	case !message.IsValid(): // the message is absent
	case destination.Kind() == reflect.Pointer:
		destination.Set(reflect.New(destination.Type().Elem()))
		decodeMessage(message, destination.Elem())
	case destination.Type() == timeType:
		destination.Set(reflect.ValueOf(message.Interface().(*timestamppb.Timestamp).AsTime()))
	case destination.Kind() == reflect.Slice:
		decodeField(message, message.Descriptor().Fields().Get(0), destination)
	default:
		for field, value := range destination.Fields() {
			if value.Kind() != reflect.Interface {
				decodeField(message, findField(message, field), value)
			}
		}
	}
}

func decodeField(message protoreflect.Message, field protoreflect.FieldDescriptor, destination reflect.Value) {
	value := message.Get(field)
	switch {
	case !message.Has(field):
		if flag := findEmptyFlag(message, field); flag != nil && message.Get(flag).Bool() {
			destination.Set(reflect.MakeSlice(destination.Type(), 0, 0))
		}
	case field.IsMap():
		destination.Set(reflect.MakeMap(destination.Type()))
		for key, item := range value.Map().Range {
			goKey := decodeValue(key.Value(), destination.Type().Key())
			destination.SetMapIndex(goKey, decodeValue(item, destination.Type().Elem()))
		}
	case field.IsList():
		for i := range value.List().Len() {
			destination.Set(reflect.Append(destination, decodeValue(value.List().Get(i), destination.Type().Elem())))
		}
	default:
		destination.Set(decodeValue(value, destination.Type()))
	}
}

func decodeValue(value protoreflect.Value, goType reflect.Type) reflect.Value {
	message, isMessage := value.Interface().(protoreflect.Message)
	if !isMessage {
		return reflect.ValueOf(value.Interface()).Convert(goType)
	}
	decoded := reflect.New(goType).Elem()
	decodeMessage(message, decoded)
	return decoded
}

// findField returns the field of message that the tags of goField name. It panics if there is none.
func findField(message protoreflect.Message, goField reflect.StructField) protoreflect.FieldDescriptor {
	jsonName, _, _ := strings.Cut(goField.Tag.Get("json"), ",")
	name := cmp.Or(goField.Tag.Get("wire"), jsonName)
	field := message.Descriptor().Fields().ByName(protoreflect.Name(name))
	if field == nil {
		panic(fmt.Sprintf("message %s in plugin.proto has no field %q, which the tag of %s names",
			message.Descriptor().Name(), name, goField.Name))
	}
	return field
}

// findEmptyFlag returns the field that marks list as empty rather than nil. It returns nil if there is none.
func findEmptyFlag(message protoreflect.Message, list protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	return message.Descriptor().Fields().ByName(list.Name() + "_empty")
}
