package davit

import (
	"errors"
	"fmt"
	"strings"
)

// The reasons that the SDK itself gives.
const (
	invalidValues = "InvalidValues"
	invalidPlugin = "InvalidPlugin"
	otherError    = "PluginError"
)

// Error says why a call gave no result. The Addon's status shows it, so keep secrets out.
type Error struct {
	// Reason is one word in UpperCamelCase.
	Reason string
	// Message says what went wrong, and how to fix it.
	Message string
	// File is the file at fault, if there is one.
	File string
	// Line counts from 1; 0 is unknown.
	Line int
	// ValuesPath is the value at fault, such as resources.limits.cpu.
	ValuesPath string
}

// Errorf returns an error with a reason, which is one word in UpperCamelCase.
func Errorf(reason, format string, arguments ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, arguments...)}
}

// InvalidValue returns an error in the value at a path, such as resources.limits.cpu.
func InvalidValue(path, format string, arguments ...any) *Error {
	return &Error{Reason: invalidValues, Message: fmt.Sprintf(format, arguments...), ValuesPath: path}
}

// In names the file at fault, and returns the error.
func (e *Error) In(file string) *Error {
	e.File = file
	return e
}

// At names the line at fault, and returns the error.
func (e *Error) At(line int) *Error {
	e.Line = line
	return e
}

func (e *Error) Error() string {
	text := e.Message
	if e.ValuesPath != "" {
		text = "values." + e.ValuesPath + ": " + text
	}
	switch {
	case e.File != "" && e.Line > 0:
		return fmt.Sprintf("%s:%d: %s", e.File, e.Line, text)
	case e.File != "":
		return e.File + ": " + text
	}
	return text
}

// AsError is what the host gets for an error that a plugin returns. One that wraps an [Error] keeps its reason and
// location, and any other has the reason PluginError.
func AsError(err error) *Error {
	inner, found := errors.AsType[*Error](err)
	if !found {
		return &Error{Reason: otherError, Message: err.Error()}
	}
	whole := *inner
	// The host prints the location itself.
	whole.Message = strings.Replace(err.Error(), inner.Error(), inner.Message, 1)
	return &whole
}
