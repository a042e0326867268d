package templates

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"reflect"
	"strings"
	"text/template"
	"time"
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
	key, err := rsa.GenerateKey(rand.Reader, 2048)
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
	return func(arguments []reflect.Value) []reflect.Value {
		call := name
		for _, argument := range arguments {
			call += fmt.Sprint("-", argument)
		}
		key := r.nextKey(call)
		if text, found := r.Host.Kept(key); found {
			return types.success(reflect.ValueOf(text))
		}
		returned := generate(arguments)
		if succeeded(returned) {
			r.Host.Keep(key, returned[0].String())
		}
		return returned
	}
}

// keptDerived is for a result that holds only while its arguments stay the same, such as a certificate.
func (r *renderer) keptDerived(name string, types results, generate generator) generator {
	return func(arguments []reflect.Value) []reflect.Value {
		hash := sha256.New()
		for _, argument := range arguments {
			fmt.Fprintf(hash, "%v\x00", argument)
		}
		key, prefix := r.nextKey(name), fmt.Sprintf("%x ", hash.Sum(nil)[:8])
		kept, _ := r.Host.Kept(key)
		if text, isCurrent := strings.CutPrefix(kept, prefix); isCurrent {
			result := reflect.New(types[0])
			if json.Unmarshal([]byte(text), result.Interface()) == nil && !isDueForRenewal(result.Elem(), r.Now) {
				return types.success(result.Elem())
			}
		}
		returned := generate(arguments)
		if text, err := toJSON(returned[0].Interface()); err == nil && succeeded(returned) {
			r.Host.Keep(key, prefix+text)
		}
		return returned
	}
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
func (r *renderer) nextKey(call string) string {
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
	if r.keyUses[key]++; r.keyUses[key] > 1 {
		if r.keyUses[key] == 2 {
			r.Warn(fmt.Sprintf("%s: the values of %s are kept by their order, so removing one hands it to the next", r.current.file, key))
		}
		return fmt.Sprintf("%s:%d", key, r.keyUses[key])
	}
	return key
}
