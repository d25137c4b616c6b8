//go:build !linux

package testhost

import (
	"errors"
	"net"
)

func (*box) dial(string) (net.Conn, error) { return nil, errors.ErrUnsupported }
