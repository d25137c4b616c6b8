// Package docs has no code. Its tests hold the manual to the product.
package docs
