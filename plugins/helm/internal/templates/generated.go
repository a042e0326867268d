package templates

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"davit.dev/helm/internal/rsakey"
)

// generator is a function that gives another result each time. Its first result is a string, an int or a
// certificate; a second is an error.
type generator func(arguments []reflect.Value) []reflect.Value

// keepGenerated wraps each random function, so that a call returns what the same call returned in earlier renders.
func (r *renderer) keepGenerated(functions template.FuncMap) {
	replace := func(name string, with func(generator) generator) {
		original := reflect.ValueOf(functions[name])
		functions[name] = reflect.MakeFunc(original.Type(), with(original.Call)).Interface()
	}
	// In WebAssembly, Sprig's RSA keys take longer to generate than a plugin call's time limit.
	newKey := functions["genPrivateKey"].(func(string) string)
	functions["genPrivateKey"] = func(kind string) (string, error) {
		if kind == "rsa" || kind == "" {
			return newRSAKey()
		}
		return newKey(kind), nil
	}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		withKey := reflect.ValueOf(functions[name+"WithKey"])
		replace(name, func(generator) generator {
			return func(arguments []reflect.Value) []reflect.Value {
				return withKey.Call(append(arguments, reflect.ValueOf(newKey("ecdsa"))))
			}
		})
	}

	for _, name := range []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "uuidv4", "genPrivateKey"} {
		resultTypes := resultsOf(functions[name])
		replace(name, func(generate generator) generator { return r.keptText(name, resultTypes, generate) })
	}
	for _, name := range []string{
		"genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
		"bcrypt", "htpasswd", "encryptAES", "shuffle", "randInt",
	} {
		resultTypes := resultsOf(functions[name])
		replace(name, func(generate generator) generator { return r.keptDerived(name, resultTypes, generate) })
	}
}

func newRSAKey() (string, error) {
	key, err := rsakey.Generate()
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})), nil
}

// results are the types that a generator returns.
type results []reflect.Type

func resultsOf(function any) (types results) {
	for result := range reflect.TypeOf(function).Outs() {
		types = append(types, result)
	}
	return types
}

func (types results) success(value reflect.Value) []reflect.Value {
	if len(types) == 1 {
		return []reflect.Value{value}
	}
	return []reflect.Value{value, reflect.Zero(types[1])}
}

func succeeded(returned []reflect.Value) bool { return len(returned) == 1 || returned[1].IsNil() }

// keptText is for text made from nothing but a length or a type. It is kept as it is, so the host can redact it.
func (r *renderer) keptText(name string, types results, generate generator) generator {
	const maxPieceLength = 4
	return func(arguments []reflect.Value) []reflect.Value {
		call := name
		for _, argument := range arguments {
			call += fmt.Sprint("-", argument)
		}
		key := r.nextKey(call, len(arguments) == 1 && arguments[0].CanInt() && arguments[0].Int() <= maxPieceLength)
		text, isKept := r.kept.get(key)
		if !isKept {
			returned := generate(arguments)
			if !succeeded(returned) {
				return returned
			}
			text = returned[0].String()
			r.kept.set(key, text)
		}
		r.record(Draw{Key: key, Text: text, IsNew: !isKept, encode: func(text string) string { return text }})
		return types.success(reflect.ValueOf(text))
	}
}

// keptDerived is for a result that holds only while its arguments stay the same, such as a certificate.
func (r *renderer) keptDerived(name string, types results, generate generator) generator {
	return func(arguments []reflect.Value) []reflect.Value {
		hash := sha256.New()
		for _, argument := range arguments {
			fmt.Fprintf(hash, "%v\x00", argument)
		}
		key, prefix := r.nextKey(name, name == "randInt"), fmt.Sprintf("%x ", hash.Sum(nil)[:8])
		kept, _ := r.kept.get(key)
		text, isKept := strings.CutPrefix(kept, prefix)
		result := reflect.New(types[0]).Elem()
		isKept = isKept && json.Unmarshal([]byte(text), result.Addr().Interface()) == nil && !isDueForRenewal(result, r.Now)
		if !isKept {
			returned := generate(arguments)
			text, err := toJSON(returned[0].Interface())
			if err != nil || !succeeded(returned) {
				return returned
			}
			result = returned[0]
			r.kept.set(key, prefix+text)
		}
		if name == "randInt" || name == "shuffle" {
			r.record(Draw{Key: key, Text: fmt.Sprint(result), IsNew: !isKept, encode: func(text string) string {
				if name == "shuffle" {
					text, _ = toJSON(text)
				}
				return prefix + text
			}})
		}
		return types.success(result)
	}
}

// record notes a draw, with the innermost YAML key that is being written.
func (r *renderer) record(draw Draw) {
	draw.File = r.current.file
	for _, output := range slices.Backward(r.calls) {
		// A file that is included whole is being summed up in a checksum, whose key says nothing about the value.
		if draw.Field = output.field(); draw.Field != "" || output.isFile {
			break
		}
	}
	r.draws = append(r.draws, draw)
}

// isDueForRenewal reports whether a result is a certificate in the last fifth of its life.
func isDueForRenewal(result reflect.Value, now time.Time) bool {
	if result.Kind() != reflect.Struct {
		return false
	}
	block, _ := pem.Decode([]byte(result.FieldByName("Cert").String()))
	if block == nil {
		return true
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	return err != nil || certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/5
}

// nextKey names a generated value by its file, its variable or YAML key, and its function, and not by its position. So
// a password stays the same when another is added above it. Only calls that agree in all three are told apart by their
// order.
func (r *renderer) nextKey(call string, isPiece bool) Key {
	const maxKeyLength = 200
	_, file, _ := strings.Cut(r.current.name, "/")
	parts := []string{file}
	for _, output := range r.calls {
		parts = append(parts, output.subject()...)
	}
	// Remove characters that have a special meaning in the davit.dev/regenerate annotation, which lists these keys.
	key := strings.Map(func(character rune) rune {
		if character <= ' ' || character > '~' || strings.ContainsRune(`"',@$`, character) {
			return -1
		}
		return character
	}, strings.Join(append(parts, call), ":"))
	if len(key) > maxKeyLength {
		key = fmt.Sprintf("%s:%.8x", key[:maxKeyLength], sha256.Sum256([]byte(key)))
	}
	if r.keyUses[key]++; r.keyUses[key] == 2 && !isPiece {
		r.Warn(fmt.Sprintf("%s: the values of %s are kept by their order, so removing one hands it to the next", r.current.file, key))
	}
	return Key{key, r.keyUses[key], isPiece}
}
