package contract

import (
	"strings"
	"unicode/utf8"
	"unsafe"
)

// Words is a value being laid out in memory for the host. Every type of the contract is aligned to 32 bits.
type Words []uint32

// Text appends a string.
func (w Words) Text(text string) Words {
	text = valid(text)
	return append(w, pin(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text)))
}

// OptionalText appends an option<string>, which is absent if the text is empty.
func (w Words) OptionalText(text string) Words { return w.option(text != "").Text(text) }

// OptionalNumber appends an option<u32>, which is absent if the number is 0.
func (w Words) OptionalNumber(number uint32) Words { return append(w.option(number != 0), number) }

func (w Words) option(isSome bool) Words {
	if isSome {
		return append(w, 1)
	}
	return append(w, 0)
}

// Enums appends up to four neighbouring enums, which take one byte each.
func (w Words) Enums(cases ...int) Words {
	var word uint32
	for i, index := range cases {
		word |= uint32(index) << (8 * i)
	}
	return append(w, word)
}

// Ref appends an object-ref.
func (w Words) Ref(ref Ref) Words {
	return w.Text(ref.APIVersion).Text(ref.Kind).OptionalText(ref.Namespace).Text(ref.Name)
}

// Address is where the host finds the value. It stays valid for as long as the instance lives.
func (w Words) Address() uint32 { return pin(unsafe.Pointer(unsafe.SliceData(w))) }

// List lays out a list<T>, with a function that appends one item.
func List[T any](items []T, appendItem func(Words, T) Words) Words {
	var content Words
	for _, item := range items {
		content = appendItem(content, item)
	}
	return Words{content.Address(), uint32(len(items))}
}

// valid replaces invalid UTF-8. A Go string may hold any bytes, but the host traps on a string that is not UTF-8.
func valid(text string) string {
	// This is many times faster than the loop that repairs it.
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Reader reads a value that the host has laid out in memory, field by field.
type Reader struct{ rest []uint32 }

// ReaderOf reads the flattened arguments of an export.
func ReaderOf(arguments ...uint32) *Reader { return &Reader{arguments} }

func (r *Reader) word() (word uint32) {
	word, r.rest = r.rest[0], r.rest[1:]
	return word
}

// Enum reads an enum, or the tag of an option. The rest of its word is padding.
func (r *Reader) Enum() int { return int(r.word() & 0xff) }

// Bytes reads a list<u8>.
func (r *Reader) Bytes() []byte { return bytesAt(r.word(), r.word()) }

// Text reads a string.
func (r *Reader) Text() string {
	content := r.Bytes()
	return unsafe.String(unsafe.SliceData(content), len(content))
}

// OptionalText reads an option<string>.
func (r *Reader) OptionalText() (string, bool) {
	if r.Enum() == 0 {
		r.rest = r.rest[2:]
		return "", false
	}
	return r.Text(), true
}

// Texts reads a list<string>.
func (r *Reader) Texts() []string { return ReadList(r, 2, (*Reader).Text) }

// Ref reads an object-ref.
func (r *Reader) Ref() (ref Ref) {
	ref.APIVersion, ref.Kind = r.Text(), r.Text()
	ref.Namespace, _ = r.OptionalText()
	ref.Name = r.Text()
	return ref
}

// ReadList reads a list<T> whose items take that many words each.
func ReadList[T any](r *Reader, wordsPerItem uint32, readItem func(*Reader) T) []T {
	address, count := r.word(), r.word()
	content := &Reader{unsafe.Slice((*uint32)(unsafe.Add(nil, address)), count*wordsPerItem)}
	items := make([]T, count)
	for i := range items {
		items[i] = readItem(content)
	}
	return items
}
