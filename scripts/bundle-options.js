/** The esbuild options of the published bundles. Tests that bundle the source use the same ones. */
export const BUNDLE_OPTIONS = {
  bundle: true,
  splitting: true,
  packages: 'external',
  format: 'esm',
  platform: 'node',
  target: 'node24',
}
