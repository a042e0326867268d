//go:build !wasip1

package contract

import (
	"fmt"
	"os"
)

// Log writes to stderr, since a native build has no host.
func Log(message string) { fmt.Fprintln(os.Stderr, message) }
