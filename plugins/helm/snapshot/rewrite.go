package main

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/tetratelabs/wazero/api"
)

// From WebAssembly's binary format.
const (
	headerSize, pageSize                                     = 8, 64 << 10
	memorySection, globalSection, exportSection, dataSection = 5, 6, 7, 11
	i32Const, i64Const, end                                  = 0x41, 0x42, 0x0b
	noMaximum, mutable, activeSegment                        = 0, 1, 0
)

// beginningAt rewrites a module so that it starts in the given state. The module must be valid and come from Go's
// linker, which gives it one memory and only integer globals.
func beginningAt(started state, module []byte) []byte {
	rewritten := slices.Clone(module[:headerSize])
	for rest := module[headerSize:]; len(rest) > 0; {
		id := rest[0]
		var content []byte
		content, rest = cutSized(rest[1:])
		switch id {
		case memorySection:
			content = vector([][]byte{appendUnsigned([]byte{noMaximum}, len(started.memory)/pageSize)})
		case globalSection:
			content = vector(globals(started.globals))
		case exportSection:
			content = vector(exportsWithout(startUp, content))
		case dataSection:
			content = vector(segments(started.memory))
		}
		rewritten = appendSized(append(rewritten, id), content)
	}
	return rewritten
}

func globals(values []api.Global) (entries [][]byte) {
	for _, global := range values {
		initial := constant(i64Const, int64(global.Get()))
		if global.Type() == api.ValueTypeI32 {
			initial = constant(i32Const, int64(api.DecodeI32(global.Get())))
		}
		entries = append(entries, append([]byte{global.Type(), mutable}, initial...))
	}
	return entries
}

func exportsWithout(unwanted string, section []byte) (entries [][]byte) {
	_, countSize := binary.Uvarint(section)
	for rest := section[countSize:]; len(rest) > 0; {
		name, target := cutSized(rest)
		_, indexSize := binary.Uvarint(target[1:])
		length := len(rest) - len(target) + 1 + indexSize
		if string(name) != unwanted {
			entries = append(entries, rest[:length])
		}
		rest = rest[length:]
	}
	return entries
}

// segments encodes the memory as data segments, leaving out long runs of zeros.
func segments(memory []byte) (entries [][]byte) {
	gap := make([]byte, 256)
	for rest := bytes.TrimLeft(memory, "\x00"); len(rest) > 0; rest = bytes.TrimLeft(rest, "\x00") {
		entry := append([]byte{activeSegment}, constant(i32Const, int64(len(memory)-len(rest)))...)
		var data []byte
		data, rest, _ = bytes.Cut(rest, gap)
		entries = append(entries, appendSized(entry, data))
	}
	return entries
}

// constant encodes a constant expression, with its value in signed LEB128.
func constant(instruction byte, value int64) []byte {
	encoded := []byte{instruction}
	for ; value < -64 || value >= 64; value >>= 7 {
		encoded = append(encoded, byte(value)|0x80)
	}
	return append(encoded, byte(value)&0x7f, end)
}

func vector(entries [][]byte) []byte {
	return append(appendUnsigned(nil, len(entries)), slices.Concat(entries...)...)
}

func appendUnsigned(to []byte, number int) []byte { return binary.AppendUvarint(to, uint64(number)) }

func appendSized(to, content []byte) []byte {
	return append(appendUnsigned(to, len(content)), content...)
}

func cutSized(encoded []byte) (content, rest []byte) {
	length, lengthSize := binary.Uvarint(encoded)
	return encoded[lengthSize:][:length], encoded[lengthSize:][length:]
}
