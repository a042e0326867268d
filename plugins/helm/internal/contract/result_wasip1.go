package contract

import (
	"errors"
	"unsafe"

	"davit.dev/helm/internal/fault"
)

// Result is the address of an export's `result<_, error>`.
type Result uint32

const ok, failed = 0, 1

// words is a value being laid out in memory.
type words []uint32

func (w words) text(text string) words {
	text = valid(text)
	return append(w, pin(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text)))
}

func (w words) option(isSome bool) words {
	if isSome {
		return append(w, 1)
	}
	return append(w, 0)
}

func (w words) address() uint32 { return pin(unsafe.Pointer(unsafe.SliceData(w))) }

// Text is a successful result that holds a string.
func Text(text string) Result { return Result(words{ok}.text(text).address()) }

// Texts is a successful result that holds a list of strings.
func Texts(texts []string) Result {
	var list words
	for _, text := range texts {
		list = list.text(text)
	}
	return Result(words{ok, list.address(), uint32(len(texts))}.address())
}

// Failure is a result that holds an error.
func Failure(err error) Result {
	f, isFault := errors.AsType[*fault.Fault](err)
	if !isFault {
		f = &fault.Fault{Reason: fault.InvalidChart, Message: err.Error()}
	}
	result := words{failed}.text(f.Reason).text(f.Message).option(f.File != "").text(f.File)
	result = append(result.option(f.Line > 0), uint32(f.Line))
	return Result(result.option(f.ValuesPath != "").text(f.ValuesPath).address())
}
