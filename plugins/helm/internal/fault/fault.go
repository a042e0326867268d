// Package fault makes the errors that the engine gives to the host. None may quote a value, which may be a secret.
package fault

import (
	"errors"

	"davit.dev/sdk/davit"
)

// The reasons that users see in an Addon's status.
const (
	InvalidChart       = "InvalidChart"
	InvalidValues      = "InvalidValues"
	InvalidTemplate    = "InvalidTemplate"
	InvalidManifest    = "InvalidManifest"
	UnsupportedCluster = "UnsupportedCluster"
)

// In returns an error in one of the chart's files.
func In(file, reason, format string, arguments ...any) *davit.Error {
	return davit.Errorf(reason, format, arguments...).In(file)
}

// OrInvalidChart gives that reason to an error that has none.
func OrInvalidChart(err error) error {
	if _, hasReason := errors.AsType[*davit.Error](err); hasReason || err == nil {
		return err
	}
	return davit.Errorf(InvalidChart, "%v", err)
}
