package values

import (
	"encoding/json"
	"errors"
	"reflect"
)

// Problem says which value does not fit. It never quotes the value, which may be a secret.
type Problem struct{ Path, Message string }

// Decode fills what target points to from JSON.
func Decode(text []byte, target any) *Problem {
	err := json.Unmarshal(text, target)
	if mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err); isMismatch {
		return &Problem{mismatch.Field, "expected " + expected(mismatch.Type)}
	} else if err != nil {
		return &Problem{Message: err.Error()}
	}
	return nil
}

func expected(t reflect.Type) string {
	switch kind := pointee(t).Kind(); kind {
	case reflect.Struct, reflect.Map:
		return "a map"
	case reflect.Slice, reflect.Array:
		return "a list"
	default:
		return kind.String()
	}
}
