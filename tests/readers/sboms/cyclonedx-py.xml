<?xml version="1.0" ?>
<bom xmlns="http://cyclonedx.org/schema/bom/1.6" version="1">
  <metadata>
    <tools>
      <components>
        <component type="application">
          <group>CycloneDX</group>
          <name>cyclonedx-py</name>
          <version>9.0.0</version>
          <description>CycloneDX Software Bill of Materials (SBOM) generator for Python projects and environments</description>
          <licenses>
            <license acknowledgement="declared">
              <id>Apache-2.0</id>
            </license>
          </licenses>
          <externalReferences>
            <reference type="build-system">
              <url>https://code.test/CycloneDX/cyclonedx-python/actions</url>
            </reference>
            <reference type="distribution">
              <url>https://index.test/project/cyclonedx-bom/</url>
            </reference>
            <reference type="documentation">
              <url>https://cyclonedx-bom-tool.test/</url>
            </reference>
            <reference type="issue-tracker">
              <url>https://code.test/CycloneDX/cyclonedx-python/issues</url>
            </reference>
            <reference type="license">
              <url>https://code.test/CycloneDX/cyclonedx-python/blob/main/LICENSE</url>
            </reference>
            <reference type="release-notes">
              <url>https://code.test/CycloneDX/cyclonedx-python/blob/main/CHANGELOG.md</url>
            </reference>
            <reference type="vcs">
              <url>https://code.test/CycloneDX/cyclonedx-python/</url>
            </reference>
            <reference type="website">
              <url>https://code.test/CycloneDX/cyclonedx-python/#readme</url>
            </reference>
          </externalReferences>
        </component>
        <component type="library">
          <group>CycloneDX</group>
          <name>cyclonedx-python-lib</name>
          <version>11.14.0</version>
          <description>Python library for CycloneDX</description>
          <licenses>
            <license acknowledgement="declared">
              <id>Apache-2.0</id>
            </license>
          </licenses>
          <externalReferences>
            <reference type="build-system">
              <url>https://code.test/CycloneDX/cyclonedx-python-lib/actions</url>
            </reference>
            <reference type="distribution">
              <url>https://index.test/project/cyclonedx-python-lib/</url>
            </reference>
            <reference type="documentation">
              <url>https://cyclonedx-python-library.test/</url>
            </reference>
            <reference type="issue-tracker">
              <url>https://code.test/CycloneDX/cyclonedx-python-lib/issues</url>
            </reference>
            <reference type="license">
              <url>https://code.test/CycloneDX/cyclonedx-python-lib/blob/main/LICENSE</url>
            </reference>
            <reference type="release-notes">
              <url>https://code.test/CycloneDX/cyclonedx-python-lib/blob/main/CHANGELOG.md</url>
            </reference>
            <reference type="vcs">
              <url>https://code.test/CycloneDX/cyclonedx-python-lib</url>
            </reference>
            <reference type="website">
              <url>https://code.test/CycloneDX/cyclonedx-python-lib/#readme</url>
            </reference>
          </externalReferences>
        </component>
      </components>
    </tools>
    <properties>
      <property name="cdx:reproducible">true</property>
    </properties>
  </metadata>
  <components>
    <component type="library" bom-ref="Quartzflow_Kit==1.0">
      <name>Quartzflow_Kit</name>
      <version>1.0</version>
      <purl>pkg:pypi/quartzflow-kit@1.0</purl>
    </component>
    <component type="library" bom-ref="elmroot==1.0">
      <name>elmroot</name>
      <version>1.0</version>
      <purl>pkg:pypi/elmroot@1.0</purl>
    </component>
    <component type="library" bom-ref="house-app==1.0">
      <name>house-app</name>
      <version>1.0</version>
      <externalReferences>
        <reference type="distribution">
          <url>file:///src/app</url>
          <comment>PackageSource: Local</comment>
        </reference>
      </externalReferences>
    </component>
    <component type="library" bom-ref="house-fork==1.0">
      <name>house-fork</name>
      <version>1.0</version>
      <externalReferences>
        <reference type="vcs">
          <url>file:///src/fork#987a961cc955333694a2f1a34887ebc40dfe9c90</url>
          <comment>PackageSource: VCS 'git'</comment>
        </reference>
      </externalReferences>
      <properties>
        <property name="cdx:python:package:source:vcs:commit_id">987a961cc955333694a2f1a34887ebc40dfe9c90</property>
      </properties>
    </component>
    <component type="library" bom-ref="house-wheel==1.0">
      <name>house-wheel</name>
      <version>1.0</version>
      <externalReferences>
        <reference type="distribution">
          <url>file:///src/local/house_wheel-1.0-py3-none-any.whl</url>
          <comment>PackageSource: Archive</comment>
          <hashes>
            <hash alg="SHA-256">93a79318ade4747287b40f6944584b7c4df7ed36098c40664a037f69fe044bcc</hash>
          </hashes>
        </reference>
      </externalReferences>
    </component>
  </components>
  <dependencies>
    <dependency ref="Quartzflow_Kit==1.0"/>
    <dependency ref="elmroot==1.0">
      <dependency ref="Quartzflow_Kit==1.0"/>
    </dependency>
    <dependency ref="house-app==1.0">
      <dependency ref="elmroot==1.0"/>
    </dependency>
    <dependency ref="house-fork==1.0"/>
    <dependency ref="house-wheel==1.0"/>
  </dependencies>
</bom>
